"""Runs a command as root on Debian's cloud kernel in qemu: guest.py COMMAND..

The guest sees the host's /usr, /etc, the source tree and the build, all read-only. It has no
network. Its processor is emulated, so this works where there is no KVM.
"""

import contextlib
import json
import os
import pathlib
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading

from support import programs
from support.product import BUILD, ROOT

CPUS = 8
MEMORY = "3G"
TIME_LIMIT = int(os.environ.get("UNSPOOL_GUEST_SECONDS", 420))
# With a thread for each CPU, qemu can keep a stale translation of code that the kernel is patching,
# as it does for every tracepoint. The guest then hangs on a breakpoint that is long gone.
THREADS = os.environ.get("UNSPOOL_GUEST_THREADS", "single")
KERNEL_PACKAGE = "linux-image-cloud-amd64"
# Each comes after those that it needs.
MODULES = (
    "virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci",
    "virtio_console", "fuse", "virtiofs", "overlay",
)
SHARED = sorted({"/usr", "/etc", str(ROOT), str(BUILD.resolve())})
KERNEL_FAULT = re.compile(r"BUG:|Oops|WARNING: CPU|Kernel panic")

# Runs in a mount namespace of its own, so that only the server sees the read-only folders.
SERVE_FOLDERS = """
    set -e
    socket=$1 top=$2
    shift 2
    for folder; do
        mkdir -p "$top$folder"
        mount --bind -o ro "$folder" "$top$folder"
    done
    exec /usr/lib/qemu/virtiofsd --fd="$socket" -o source="$top",cache=always,log_level=err \\
        2>>"$top.log"
"""


def fetch_kernel():
    """Unpacks the kernel and its modules into the build folder; nothing is installed."""
    folder = BUILD / "guest-kernel"
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        work = pathlib.Path(name)
        if not download_kernel(work):
            subprocess.run(["apt-get", "update", "-qq"])
            if not download_kernel(work):
                sys.exit(f"guest: apt cannot download {KERNEL_PACKAGE}; this needs Debian 12")
        subprocess.run(["dpkg-deb", "-x", next(work.glob("*.deb")), work / "all"], check=True)
        kept = work / "kept"
        kept.mkdir()
        next(work.glob("all/boot/vmlinuz-*")).rename(kept / "vmlinuz")
        for module in work.glob("all/**/*.ko"):
            if module.stem in MODULES:
                module.rename(kept / module.name)
        kept.rename(folder)
    return folder


def download_kernel(folder):
    depends = subprocess.run(["apt-cache", "depends", KERNEL_PACKAGE], capture_output=True)
    package = re.search(rb"Depends: (linux-image-\S+)", depends.stdout)
    if not package:
        return False
    print(f"guest: downloading {package[1].decode()}", file=sys.stderr)
    command = ["apt-get", "download", "-qq", package[1]]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


def make_initramfs(work, kernel, command):
    top = work / "initramfs"
    for name in ("bin", "modules"):
        (top / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", top / "bin")
    (top / "bin/sh").symlink_to("busybox")
    shutil.copy(ROOT / "tests/vm/init", top)
    for place, module in enumerate(MODULES):
        shutil.copy(kernel / f"{module}.ko", top / f"modules/{place:02}-{module}.ko")
    (top / "shared").write_text("".join(f"{folder}\n" for folder in SHARED))
    environment = {
        "PATH": f"{BUILD.resolve()}:/usr/sbin:/usr/bin",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_timeout",
        "UNSPOOL_BUILD": BUILD.resolve(),
        "UNSPOOL_IN_GUEST": "1",
        "CI": os.environ.get("CI", ""),
    }
    words = ["env", *(f"{name}={value}" for name, value in environment.items()), *command]
    (top / "command").write_text(f"cd {shlex.quote(str(ROOT))}\nexec {shlex.join(words)}\n")
    archive = work / "initramfs.cpio"
    pack = 'find . | cpio --quiet -o -H newc >"$0"'
    subprocess.run(["sh", "-c", pack, archive], cwd=top, check=True)
    return archive


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def compile_for_guest(channel):
    """Compiling in the guest would take twenty times as long."""
    with contextlib.suppress(ConnectionError):
        for line in channel.makefile("rb"):
            try:
                reply = {"path": str(programs.build(*json.loads(line)).resolve())}
            except (AssertionError, OSError) as error:
                reply = {"error": str(error)}
            channel.sendall(json.dumps(reply).encode() + b"\n")


def qemu_command(work, kernel, initramfs, compiler_fd):
    ports = {
        "output": "file,path=/dev/stdout",
        "status": f"file,path={work}/status",
        "compiler": f"socket,fd={compiler_fd}",
    }
    command = [
        "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot",
        "-accel", f"tcg,thread={THREADS}", "-cpu", "Nehalem", "-smp", str(CPUS), "-m", MEMORY,
        "-object", f"memory-backend-memfd,id=memory,size={MEMORY},share=on",
        "-machine", "pc,memory-backend=memory",
        "-kernel", kernel / "vmlinuz", "-initrd", initramfs,
        "-append", "console=ttyS0 loglevel=5 panic=-1 mitigations=off no_timer_check "
                   "tsc=reliable nowatchdog cryptomgr.notests",
        "-serial", f"file:{work}/console",
        "-chardev", f"socket,id=folders,path={work}/folders",
        "-device", "vhost-user-fs-pci,chardev=folders,tag=host",
        "-device", "virtio-serial-pci",
    ]
    for name, backend in ports.items():
        command += ["-chardev", f"{backend},id={name}"]
        command += ["-device", f"virtserialport,chardev={name},name={name}"]
    return command


def boot(work, command):
    kernel = fetch_kernel()
    initramfs = make_initramfs(work, kernel, command)
    ours, theirs = socket.socketpair()
    threading.Thread(target=compile_for_guest, args=[ours], daemon=True).start()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(work / "folders"))
        listener.listen()
        server = ["unshare", "--mount", "sh", "-c", SERVE_FOLDERS, "sh", str(listener.fileno())]
        qemu = qemu_command(work, kernel, initramfs, theirs.fileno())
        with (
            running([*server, work / "shared", *SHARED], pass_fds=[listener.fileno()]),
            running(qemu, pass_fds=[theirs.fileno()], stdout=subprocess.PIPE) as guest,
        ):
            alarm = threading.Timer(TIME_LIMIT, guest.terminate)
            alarm.daemon = True
            alarm.start()
            while output := guest.stdout.read1():
                sys.stdout.buffer.write(output)
                sys.stdout.buffer.flush()


def main(command):
    if os.geteuid() != 0:
        sys.exit("guest: sharing folders with the guest needs root; run it with sudo")
    with tempfile.TemporaryDirectory(prefix="unspool-guest-") as name:
        work = pathlib.Path(name)
        for result in ("status", "console", "shared.log"):
            (work / result).touch()
        boot(work, command)
        status = (work / "status").read_text()
        console = (work / "console").read_text(errors="replace") + (work / "shared.log").read_text()
    if status and not KERNEL_FAULT.search(console):
        return int(status)
    trouble = "its kernel complained" if status else f"it failed or took over {TIME_LIMIT} s"
    sys.exit(f"{console[-8000:]}\nguest: {trouble}; the end of its console is above")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
