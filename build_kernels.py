"""Compiles the C library, once for each instruction set of a platform. Zig is the compiler.

Hatch calls this for every wheel; LEASTWISE_PLATFORM names another platform than this machine's.
Run as a script, it rebuilds the library of an editable install, with warnings as errors.
"""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HOME = Path(__file__).parent / "src" / "leastwise" / "compiled"
# By the tag of a wheel: Zig's name for the platform.
PLATFORMS = {
    "manylinux2014_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux2014_aarch64": "aarch64-linux-gnu.2.17",
    "musllinux_1_2_x86_64": "x86_64-linux-musl",
    "musllinux_1_2_aarch64": "aarch64-linux-musl",
    "macosx_11_0_x86_64": "x86_64-macos.11.0",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
    "win_arm64": "aarch64-windows-gnu",
}
X86_BUILDS = {"avx2": "x86_64_v3", "avx512": "x86_64_v4-prefer_256_bit"}
FLAGS = "-std=c11 -O3 -s -shared -fPIC -fvisibility=hidden -fno-math-errno -ffp-contract=on"
WARNINGS = "-Wall -Wextra -Wno-unused-parameter"


def own_platform() -> str:
    # The interpreter's machine, which under emulation is not the computer's.
    if sys.platform == "win32":
        return sysconfig.get_platform().replace("-", "_")
    if sys.platform == "darwin":
        return f"macosx_11_0_{platform.machine()}"
    family = "manylinux2014" if platform.libc_ver()[0] == "glibc" else "musllinux_1_2"
    return f"{family}_{platform.machine()}"


def build(tag: str, folder: Path, *more_flags: str) -> list[Path]:
    if tag not in PLATFORMS:
        raise SystemExit(f"leastwise has no build for {tag}. It has: {', '.join(PLATFORMS)}.")
    target = PLATFORMS[tag]
    processors = {"baseline": "baseline"} | (X86_BUILDS if target.startswith("x86_64") else {})
    suffix = ".dll" if "windows" in target else ".dylib" if "macos" in target else ".so"

    def compile_one(name: str) -> Path:
        library = folder / f"kernels-{name}{suffix}"
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            output = Path(scratch, library.name)
            command = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-o", output]
            command += [f"-mcpu={processors[name]}", *FLAGS.split(), *WARNINGS.split(), *more_flags]
            subprocess.run([*command, *sorted(HOME.glob("c/*.c"))], check=True)
            # Replaced whole, since a running program may have the old one loaded.
            return output.replace(library)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_one, processors))


class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        tag = os.environ.get("LEASTWISE_PLATFORM") or own_platform()
        self.folder = tempfile.TemporaryDirectory()
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
        if version == "editable":
            build(tag, HOME)
            return
        for library in build(tag, Path(self.folder.name)):
            build_data["force_include"][str(library)] = f"leastwise/compiled/{library.name}"

    def finalize(self, version, build_data, artifact_path):
        self.folder.cleanup()


if __name__ == "__main__":
    build(own_platform(), HOME, "-Werror")
