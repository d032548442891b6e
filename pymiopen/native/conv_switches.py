"""The environment variables that turn convolution solvers off."""

import re

from pymiopen.native.conv_pass import ConvPass, Solution
from pymiopen.native.conv_solvers import turns_off

_PREFIX = "MIOPEN_DEBUG_"
# A pattern for solvers' names, and their switch. Each \1 is a part of the name, and the whole is put in capitals.
_OF_SOLVERS = {
    r"ConvDirectNaiveConv(\w+)": r"CONV_DIRECT_NAIVE_CONV_\1",
    r"ConvOclDirect(\w+)": r"CONV_DIRECT_OCL_\1",
    r"ConvOclBwdWrW(2|53|1x1).*": r"CONV_DIRECT_OCL_WRW\1",
    r"ConvAsm(3x3U|1x1U|1x1UV2)": r"CONV_DIRECT_ASM_\1",
    r"ConvAsm(5x10u2v2|7x7c3h224w224)\w+": r"CONV_DIRECT_ASM_\1",
    r"ConvAsmBwd(WrW\w+)": r"CONV_DIRECT_ASM_\1",
    r"ConvBinWinograd3x3U": r"AMD_WINOGRAD_3X3",
    r"ConvBinWinogradRxS": r"AMD_WINOGRAD_RXS",
    r"ConvBinWinogradRxS(f\dx\d)": r"AMD_WINOGRAD_RXS_\1",
    r"ConvBinWinogradRxS(f\dx\d)g1": r"AMD_WINOGRAD_RXS_\1_G1",
    r"ConvWinoFuryRxS<(\d)-(\d)>": r"AMD_WINOGRAD_FURY_RXS_F\1X\2",
    r"ConvWinograd3x3MultipassWrW<(?:1-1-)?(\d)-(\d).*": r"AMD_WINOGRAD_MPASS_F\1X\2",
    r"ConvMPBidirectWinograd(_xdlops|)<(\d)-(\d)>": r"AMD_MP_BD\1_WINOGRAD_F\2X\3",
    r"ConvAsmImplicitGemmV4R1Dynamic(Fwd|Bwd|Wrw)(_1x1|)": r"CONV_IMPLICIT_GEMM_ASM_\1_V4R1\2",
    r"ConvAsmImplicitGemmGTCDynamic(Fwd|Bwd|Wrw)Xdlops": r"CONV_IMPLICIT_GEMM_ASM_\1_GTC_XDLOPS",
    r"ConvAsmImplicitGemmGTCDynamic(Fwd|Bwd|Wrw)(X?dlops|Dlops)(N\w+)": r"CONV_IMPLICIT_GEMM_ASM_\1_GTC_\2_\3",
    r"ConvHipImplicitGemm(V4R\d)(Fwd|WrW)": r"CONV_IMPLICIT_GEMM_HIP_\2_\1",
    r"ConvHipImplicitGemmBwdData(V\dR\d)": r"CONV_IMPLICIT_GEMM_HIP_BWD_\1",
    r"ConvHipImplicitGemmBwdData(V\dR\d)Xdlops": r"CONV_IMPLICIT_GEMM_HIP_BWD_\1_XDLOPS",
    r"ConvHipImplicitGemmForward(V4R\d)Xdlops(_Padded_Gemm|)": r"CONV_IMPLICIT_GEMM_HIP_FWD_\1\2_XDLOPS",
    r"ConvHipImplicitGemmWrw(V4R\d)Xdlops(_Padded_Gemm|)": r"CONV_IMPLICIT_GEMM_HIP_WRW_\1\2_XDLOPS",
    r"ConvHipImplicitGemm(Fwd|Bwd)Xdlops": r"CONV_IMPLICIT_GEMM_HIP_\1_XDLOPS",
    r"ConvHipImplicitGemmGroup(Fwd|Wrw)Xdlops": r"GROUP_CONV_IMPLICIT_GEMM_HIP_\1_XDLOPS",
    r"ConvHipImplicitGemmGroupBwdXdlops": r"CONV_IMPLICIT_GEMM_HIP_GROUP_BWD_XDLOPS",
    r"ConvHipImplicitGemm3DGroup(Fwd|Bwd|Wrw)Xdlops": r"3D_CONV_IMPLICIT_GEMM_HIP_\1_XDLOPS",
    r"ConvMlirIgemm(Fwd|Bwd|WrW)": r"CONV_MLIR_IGEMM_\1",
    r"ConvMlirIgemm(Fwd|Bwd|WrW)Xdlops": r"CONV_MLIR_IGEMM_\1_XDLOPS",
    r"ConvCkIgemmFwdV6r1DlopsNchw": r"CONV_CK_IGEMM_FWD_V6R1_DLOPS_NCHW",
}
_OF_ALGORITHMS = {
    "GEMM": "CONV_GEMM",
    "Direct": "CONV_DIRECT",
    "FFT": "CONV_FFT",
    "Winograd": "CONV_WINOGRAD",
    "ImplicitGEMM": "CONV_IMPLICIT_GEMM",
}


def switches(name: str, algorithm: str) -> list[str]:
    """The solver's own switch, if it has one, and then the one for its whole algorithm."""
    endings = []
    for pattern, switch in _OF_SOLVERS.items():
        if match := re.fullmatch(pattern, name):
            endings.append(match.expand(switch).upper())
    if algorithm in _OF_ALGORITHMS:
        endings.append(_OF_ALGORITHMS[algorithm])
    return [_PREFIX + ending for ending in endings]


def setting_without(conv: ConvPass, solution: Solution) -> str | None:
    """The narrowest NAME=0 that is seen to turn the solver off in this MIOpen; None if there is none."""
    for switch in switches(solution.name, solution.algorithm):
        if turns_off(conv, solution, switch):
            return f"{switch}=0"
    return None
