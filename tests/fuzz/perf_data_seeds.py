from support import perf_file

FORMAT = b"name: e\nID: 0\n\tfield:int n;\toffset:0;\tsize:4;\tsigned:1;\n"
WITH_COPIES = perf_file.USUAL | perf_file.REGS_USER | perf_file.STACK_USER


def tracing_data(made):
    start = b"\x17\x08Dtracing0.6\0" + bytes([made.order == ">", 8]) + made.pack("I", 4096)
    files = b"header_page\0" + bytes(8) + b"header_event\0" + bytes(8)
    return start + files + made.pack("II", 0, 1) + b"s\0" + made.pack("IQ", 1, len(FORMAT)) + FORMAT


def busy_profile(order, fields):
    made = perf_file.small_profile(1, order=order, fields=fields)
    made.configs.append(2)
    made.map_kernel()
    made.fork(8, 7, 5)
    made.mmap(8, 0x500000, "//anon", 6)
    made.sample(8, 7, perf_file.IN_KERNEL, perf_file.KERNEL_TEXT, perf_file.DEFERRED, 5, event=2)
    made.tracking(22, made.words(5, 1, 0x500000), 8, pid=8)
    made.sample(8, 9, 0x500010, stack=made.words(0x7FFC0010, 0x400100), user_ip=0x500010)
    made.end_round()
    made.tracking(2, made.words(1, 30), 10)
    made.tracking(5, made.words(11, 1, 1), 11)
    made.tracking(14, b"", 12)
    made.tracking(17, made.pack("QIHH", 0xFFFFFFFFC0000000, 16, 1, 0) + b"bpf\0\0\0\0\0", 13)
    made.record(78, made.words(2, 1) + b"name\0\0\0\0")
    made.exit(8, 14)
    made.features[1] = tracing_data(made)
    made.features[2] = made.pack("IHHi", 0, 2, 44, -1) + b"\x11" * 24 + b"/a\0\0\0\0\0\0"
    made.features[11] = made.pack("I", 1) + made.string("perf")
    made.features[12] = made.pack("III", 1, 0, 1) + made.string("e") + made.words(2)
    return made


def write_seeds(folder):
    choices = [("<", perf_file.EVERYTHING, None), (">", perf_file.EVERYTHING, None),
               ("<", WITH_COPIES, None), ("<", perf_file.USUAL, 81), ("<", perf_file.USUAL, 83)]
    for number, (order, fields, compression) in enumerate(choices):
        made = busy_profile(order, fields)
        if compression:
            made.compress(compression)
        made.record(71, made.words(8, 0, 0, 0, 0))
        made.records.append(b"aux data")
        (folder / f"{number}.file").write_bytes(made.as_file())
        (folder / f"{number}.pipe").write_bytes(made.as_pipe())
