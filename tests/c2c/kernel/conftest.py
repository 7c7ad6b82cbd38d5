from pathlib import Path

import pytest

from tests.c2c.kernel.guest import kernel_file, run_in_guest
from tests.c2c.kernel.pretend import Pretender
from tests.programs import in_parallel, report
from tests.support import run, tool

_SCALES = 1, 2, 4
# Samples taken while both CPUs ran. With 900 in the first, its false sharing does not show.
_ENOUGH = {"pread.data": 3000, "locks.data": 400, "without-kcore.data": 400}
_SCRIPT = """
# Once the samples are taken, the emulated CPUs are better spent on decoding them.
end_contend_after() {
    (set +x; until [ -e $1 ]; do sleep 1; done; sleep $2; kill $!) &
}

contend pread /dev/zero &
end_contend_after pread.data $((10 * scale))
structprof c2c record -o pread.data -a sleep $((10 * scale))
wait

insmod /loop.ko
contend locks /dev/loop-control &
target=$!
end_contend_after locks.data $((4 * scale))
structprof c2c record -o locks.data -k -p $target
wait

mount --bind /dev/null /proc/kcore
contend pread /dev/zero &
target=$!
end_contend_after without-kcore.data $((4 * scale))
structprof c2c record -o without-kcore.data -k -p $target
"""


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """The folder of the recordings that the script above makes in a guest."""
    folder = tmp_path_factory.mktemp("guest")
    program, boot_image = folder / "contend", kernel_file("boot/vmlinuz-*")
    run(
        tool("cc"), "-O2", "-static", "-pthread", Path(__file__).parent / "contend.c", "-o", program
    )
    files = {
        "bin/contend": program,
        "loop.ko": kernel_file("lib/modules/*/kernel/drivers/block/loop.ko"),
        f"boot/{boot_image.name}": boot_image,
    }
    for scale in _SCALES:  # a busy machine starves the emulator, so it records ever longer
        out = run_in_guest(f"scale={scale}{_SCRIPT}", files, tmp_path_factory.mktemp("boot"))
        if all(in_parallel(report(out / name)) >= enough for name, enough in _ENOUGH.items()):
            break
    return out


@pytest.fixture(scope="session")
def pretender(tmp_path_factory):
    return Pretender(tmp_path_factory.mktemp("kernel"))
