import shutil

from support.programs import program
from support.sysfs import make_sysfs

SEEDS = [
    "cycles:ppp,cpu-clock/period=1000,name='a,b'/uk,L1-dcache-load-misses,r1a8:P",
    "cpu_core/mem-loads,ldlat=30,inv/u,cpu_atom/cycles/,slots,uncore/open,core=2/",
    "sched:sched_switch/freq=5/k,sched:*",
    "mem:0x1000/8:rw:u,kretprobe:f,kprobe:f+0x10",
    "uprobe:./probed:shapes::area(int, int),uretprobe:probed:scale<long>,uprobe:probed:main+1",
    "usdt:probed:shop:sale,uprobe:probed:0x1100,uprobe:probed:sha*",
    "a::f<int>(char)\nint (anonymous namespace)::a::f[abi:cxx11]<int>(char) const &",
    "a::operator<<\nbool a::operator<< <int>(int)::{lambda()#1}::operator()() const",
]


def write_seeds(folder):
    make_sysfs(folder.parent / "sysfs", hybrid=True)
    shutil.copy(program("probed_names.cpp"), folder.parent / "probed")
    for number, text in enumerate(SEEDS):
        (folder / str(number)).write_text(text)
