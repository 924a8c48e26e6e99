import pytest

from support import scripted_recording as model
from support.scripted_recording import Code, Script, Thread

MS = 1_000_000


@pytest.fixture
def shop():
    """Every kind of sample and note. 24 clock samples in 230 ms, two waits and a probe's hit."""
    script = Script()
    script.property("host", "web1")
    script.property("command", "shop --open")
    script.property("wall_offset_ns", 1_700_000_000 * 10**9 - model.START)
    clock = script.event("cpu-clock", model.CLOCK, 100)
    waits = script.event("off-cpu", model.OFF_CPU)
    probe = script.event("uprobe:./shop:sell", model.PROBE)
    main = Code("main", "shop.c", 7)
    sell = Code("sell", "shop.c", 20, inlined=(("add<int>(int)", "sum.h", 3),))
    read = Code("vfs_read", binary="[kernel]", kind=model.KERNEL)
    pay = Code("pay", binary="/usr/lib/libpay.so.1")
    boss, clerk = Thread(10, 10, "shop", "shop"), Thread(10, 11, "the clerk", "shop")
    kinds = [
        (boss, [main, sell], model.COMPLETE),
        (boss, [main, pay, pay, read], model.COMPLETE),
        (clerk, [main, sell], model.COMPLETE),
        (clerk, [pay], model.MAX_DEPTH),
        (boss, [main, sell], model.COMPLETE),
        (boss, [], model.COMPLETE),
    ]
    for number in range(24):
        script.sample(clock, number * 10 * MS, (10 + number % 2) * MS, *kinds[number % 6])
    script.sample(waits, 5 * MS, 45 * MS, clerk, [main, read], wait=model.IO)
    script.sample(waits, 105 * MS, 3 * MS, boss, [main, pay], wait=model.SLEEPING)
    script.sample(probe, 15 * MS, 1, boss, [main, sell])
    script.note(model.LOSS, 25 * MS, count=1234)
    script.note(model.THROTTLE, 35 * MS)
    script.note(model.MARK, 45 * MS, text="doors open")
    return script.write("shop.spool")
