"""Compile one of MIOpen's kernel files to a host library, in place of the GPU compiler.

Called as: kernelcc.py COMPILER ARGS... (the command line MIOpen would have run).
Every kernel K gains a symbol "K.kernel": an entry that unpacks HIP's argument buffer, and a barrier flag.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLANG = [os.environ.get("HOST_ROCM_CLANG", "clang-19"), "-w", "-O1", "-fPIC"]
ALREADY_OPTIMISED = ["-Xclang", "-disable-llvm-passes"]


def language_flags(source: str) -> list[str]:
    if source.endswith(".cl"):
        opencl = ["-x", "cl", "-cl-std=CL2.0", "-cl-no-stdinc", "-Xclang", "-cl-ext=+cl_khr_fp16"]
        return [*opencl, "-include", str(HERE / "opencl.h")]
    Path("hip").mkdir(exist_ok=True)
    for header in ("hip_runtime.h", "hip_fp16.h", "hip_bfloat16.h"):
        Path("hip", header).touch()
    Path("amd_buffer_addressing.hpp").write_text("")  # AMD-only intrinsics; hip_host.h turns their use off
    includes = ["-I.", "-idirafter", os.environ["HOST_ROCM_INCLUDE"], "-include", str(HERE / "hip_host.h")]
    return ["-x", "c++", "-std=c++17", *includes]


def parameter_type(parameter: str) -> str:
    """The type that the argument buffer holds: a structure lies there whole, though it is passed by address."""
    structure = re.search(r"byval\((.*?)\)", parameter)
    return structure[1] if structure else parameter.split()[0]


def entry_point(definition: str, has_barrier: bool) -> str:
    name, parameters = re.findall(r"@(\w+)\((.*?)\) (?:local_unnamed_addr|#)", definition)[0]
    types = [parameter_type(parameter) for parameter in parameters.split(", ") if parameter]
    record = "{" + ", ".join(types) + "}"
    lines, values = [f"define internal void @{name}.entry(ptr %a) {{"], []
    for index, kind in enumerate(types):
        lines.append(f"  %p{index} = getelementptr {record}, ptr %a, i32 0, i32 {index}")
        if kind.startswith("%"):
            values.append(f"ptr byval({kind}) align 8 %p{index}")
        else:
            lines.append(f"  %v{index} = load {kind}, ptr %p{index}")
            values.append(f"{kind} %v{index}")
    lines += [f"  call void @{name}({', '.join(values)})", "  ret void", "}"]
    lines.append(f"@{name}.kernel = constant {{ptr, i32}} {{ptr @{name}.entry, i32 {int(has_barrier)}}}")
    return "\n".join(lines) + "\n"


def for_host(ir: str) -> str:
    """Drop the GPU's address spaces, calling convention and vector alignment, and add the entry points."""
    ir = ir.replace("ptr addrspace(4)", "ptr").replace("addrspacecast", "bitcast")
    kernels = [line for line in re.findall(r"^define .*", ir, re.M) if "spir_kernel" in line or ".text.kernel" in line]
    ir = ir.replace("spir_kernel ", "")
    ir = re.sub(r"(= load|^\s*store) (.*), align (16|32|64)\b", r"\1 \2, align 2", ir, flags=re.M)
    return ir + "".join(entry_point(kernel, "call void @host_rocm_barrier" in ir) for kernel in kernels)


def main(arguments: list[str]) -> None:
    source = next(argument for argument in arguments if argument.endswith((".cl", ".cpp")))
    defines = [argument for argument in arguments if argument.startswith("-D")]
    defines.append("-UMIOPEN_DONT_USE_HIP_RUNTIME_HEADERS")  # hipRTC has no standard library; the host has
    to_ir = [*CLANG, *language_flags(source), *defines, "-fmax-type-align=2", "-S", "-emit-llvm", "-o", "-", source]
    ir = subprocess.run(to_ir, check=True, stdout=subprocess.PIPE, text=True).stdout
    runtime = [f"-L{os.environ['ROCM_PATH']}/lib", "-lamdhip64", "-lm"]
    link = [
        *CLANG,
        *ALREADY_OPTIMISED,
        "-shared",
        "-x",
        "ir",
        "-",
        *runtime,
        "-o",
        arguments[arguments.index("-o") + 1],
    ]
    subprocess.run(link, input=for_host(ir), check=True, text=True)


if __name__ == "__main__":
    main(sys.argv[2:])
