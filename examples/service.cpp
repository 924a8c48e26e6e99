// A service that profiles itself, labels its work by tenant, and keeps a pprof of each interval.
//
//   c++ -O2 service.cpp $(pkg-config --cflags --libs unspool) -o service
//   ./service && unspool report --label tenant=large service.spool
#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <unspool.h>

namespace
{

void check(usp_error *result)
{
    std::unique_ptr<usp_error, decltype(&usp_error_free)> error(result, usp_error_free);
    if (error)
        throw std::runtime_error(usp_error_message(error.get()));
}

class Profiler
{
  public:
    explicit Profiler(const char *output)
    {
        usp_profiler_options options = {};
        options.size = sizeof(options);
        options.output = output;
        options.history_size = 1 << 20;
        options.notice = [](void *, const char *message) { std::cerr << message << '\n'; };
        usp_profiler *started = nullptr;
        check(usp_profiler_start(&options, &started));
        profiler.reset(started);
    }

    // What a /debug/pprof/profile handler would send: all since the last call.
    std::string take_pprof()
    {
        usp_buffer buffer = {};
        std::unique_ptr<usp_buffer, decltype(&usp_buffer_free)> owner(&buffer, usp_buffer_free);
        usp_export_options options = {};
        options.size = sizeof(options);
        options.format = "pprof";
        options.write = usp_buffer_write;
        options.context = &buffer;
        check(usp_profiler_snapshot(profiler.get(), &options, USP_SNAPSHOT_RESET));
        return std::string(buffer.data, buffer.size);
    }

    void stop()
    {
        check(usp_profiler_stop(profiler.get()));
    }

  private:
    std::unique_ptr<usp_profiler, decltype(&usp_profiler_free)> profiler{nullptr,
                                                                         usp_profiler_free};
};

struct Request {
    const char *tenant;
    std::size_t size;
};

__attribute__((noinline)) unsigned handle_request(const Request &request, std::mt19937 &random)
{
    check(usp_label_set("tenant", request.tenant));
    std::vector<unsigned> numbers(request.size);
    std::generate(numbers.begin(), numbers.end(), std::ref(random));
    std::sort(numbers.begin(), numbers.end());
    usp_label_clear();
    return numbers[numbers.size() / 2];
}

std::atomic<bool> is_closing(false);
std::atomic<unsigned> served(0);

void serve(unsigned seed)
{
    const Request requests[] = {{"small", 10000}, {"large", 40000}};
    std::mt19937 random(seed);
    for (unsigned next = 0; !is_closing; served++)
        next = handle_request(requests[next % 2], random);
}

void keep_profiles(Profiler &profiler)
{
    for (unsigned interval = 1; interval <= 2; interval++) {
        while (served < 100 * interval)
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        std::ofstream("service-" + std::to_string(interval) + ".pprof", std::ios::binary)
            << profiler.take_pprof();
    }
}

} // namespace

int main()
try {
    Profiler profiler("service.spool");
    std::thread workers[] = {std::thread(serve, 1), std::thread(serve, 2)};
    keep_profiles(profiler);
    is_closing = true;
    for (std::thread &worker : workers)
        worker.join();
    profiler.stop();
    std::cout << "served " << served << " requests\n";
} catch (const std::exception &error) {
    std::cerr << "service: " << error.what() << '\n';
    return 1;
}
