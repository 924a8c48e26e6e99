// Functions and USDT probes whose names are awkward to type. Nothing here needs to run.
#define _SDT_HAS_SEMAPHORES 1
#include <string>
#include <sys/sdt.h>

#define KEPT __attribute__((noinline, used))

__attribute__((section(".probes"), used)) unsigned short shop_sale_semaphore;
volatile long sink;

namespace shapes
{
KEPT long area(int side)
{
    return sink + side;
}

KEPT long area(int width, int height)
{
    return sink * width * height;
}

struct Box {
    KEPT bool operator<(const Box &) const
    {
        return sink < 1;
    }
    KEPT bool operator<<(int) const
    {
        return sink < 2;
    }
    KEPT bool operator()(int, char *) const
    {
        return sink < 3;
    }
    KEPT std::string label() const
    {
        return std::to_string(sink);
    }
};
} // namespace shapes

namespace
{
KEPT long hidden(long value)
{
    return sink - value;
}
} // namespace

template <typename Number> KEPT Number scale(Number value)
{
    return value * sink;
}

// gcc keeps only a copy that is specialised for the constant argument.
extern "C" {
static __attribute__((noinline)) long specialised(long factor, long value)
{
    return sink * factor + value;
}
}

int main(int argc, char **)
{
    DTRACE_PROBE1(shop, sale, argc);
    sink = scale<int>(argc) + scale<long>(argc) + specialised(7, argc) + specialised(7, sink);
    DTRACE_PROBE1(shop, sale, 2);
    return 0;
}
