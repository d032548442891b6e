"""The declarations of miopen.h, under their C names. Written by scripts/generate-capi; do not edit."""

# fmt: off
from ctypes import CFUNCTYPE, POINTER, Structure, Union, c_bool, c_char_p, c_double, c_float, c_int, c_int32, c_int64, c_long, c_size_t, c_uint, c_uint32, c_uint64, c_ulonglong, c_void_p  # noqa: I001
from typing import Any

HEADER_VERSIONS = ((3, 4, 0), (3, 5, 1))  # each name below is in at least one of these releases
HEADER_VERSION = HEADER_VERSIONS[-1]


class Function:
    """A C prototype. `pymiopen.load_library()` binds it at first use.

    `parameters` is the parameter list in C. It has what ctypes cannot say: names, `const`, and kinds of descriptor.
    """

    def __init__(self, restype: Any, *argtypes: Any, parameters: str = "") -> None:
        self.restype, self.argtypes, self.parameters = restype, argtypes, parameters


miopenAcceleratorQueue_t = c_void_p
miopenHandle_t = c_void_p
miopenAllocatorFunction = CFUNCTYPE(c_void_p, c_void_p, c_size_t)
miopenDeallocatorFunction = CFUNCTYPE(None, c_void_p, c_void_p)
miopenFusionOpDescriptor_t = c_void_p
miopenTensorDescriptor_t = c_void_p
miopenSeqTensorDescriptor_t = c_void_p
miopenConvolutionDescriptor_t = c_void_p
miopenPoolingDescriptor_t = c_void_p
miopenLRNDescriptor_t = c_void_p
miopenActivationDescriptor_t = c_void_p
miopenRNNDescriptor_t = c_void_p
miopenCTCLossDescriptor_t = c_void_p
miopenDropoutDescriptor_t = c_void_p
miopenReduceTensorDescriptor_t = c_void_p
miopenMhaDescriptor_t = c_void_p
miopenSoftmaxDescriptor_t = c_void_p
miopenFusionPlanDescriptor_t = c_void_p
miopenOperatorDescriptor_t = c_void_p
miopenOperatorArgs_t = c_void_p
miopenProblem_t = c_void_p
miopenFindOptions_t = c_void_p
miopenSolution_t = c_void_p
miopenBackendDescriptor_t = c_void_p

miopenStatus_t = c_int
miopenStatusSuccess = 0
miopenStatusNotInitialized = 1
miopenStatusInvalidValue = 2
miopenStatusBadParm = 3
miopenStatusAllocFailed = 4
miopenStatusInternalError = 5
miopenStatusNotImplemented = 6
miopenStatusUnknownError = 7
miopenStatusUnsupportedOp = 8
miopenStatusGpuOperationsSkipped = 9
miopenStatusVersionMismatch = 10

miopenF8RoundingMode_t = c_int
miopenF8RoundingModeStandard = 0
miopenF8RoundingModeStochastic = 1

miopenDataType_t = c_int
miopenHalf = 0
miopenFloat = 1
miopenInt32 = 2
miopenInt8 = 3
miopenBFloat16 = 5
miopenDouble = 6
miopenFloat8 = 7
miopenBFloat8 = 8
miopenInt64 = 9
miopenFloat8_fnuz = 7
miopenBFloat8_fnuz = 8

miopenTensorLayout_t = c_int
miopenTensorNCHW = 0
miopenTensorNHWC = 1
miopenTensorCHWN = 2
miopenTensorNCHWc4 = 3
miopenTensorNCHWc8 = 4
miopenTensorCHWNc4 = 5
miopenTensorCHWNc8 = 6
miopenTensorNCDHW = 7
miopenTensorNDHWC = 8

miopenIndexType_t = c_int
miopenIndexUint8 = 0
miopenIndexUint16 = 1
miopenIndexUint32 = 2
miopenIndexUint64 = 3

miopenTensorOp_t = c_int
miopenTensorOpAdd = 0
miopenTensorOpMul = 1
miopenTensorOpMin = 2
miopenTensorOpMax = 3

miopenConvolutionMode_t = c_int
miopenConvolution = 0
miopenTranspose = 1
miopenGroupConv = 2
miopenDepthwise = 3

miopenPaddingMode_t = c_int
miopenPaddingDefault = 0
miopenPaddingSame = 1
miopenPaddingValid = 2

miopenPoolingMode_t = c_int
miopenPoolingMax = 0
miopenPoolingAverage = 1
miopenPoolingAverageInclusive = 2

miopenPoolingWorkspaceIndexMode_t = c_int
miopenPoolingWorkspaceIndexMask = 0
miopenPoolingWorkspaceIndexImage = 1

miopenLRNMode_t = c_int
miopenLRNWithinChannel = 0
miopenLRNCrossChannel = 1

miopenNormMode_t = c_int
MIOPEN_ELEMENTWISE_AFFINE = 0
MIOPEN_WEIGHT_BIAS = 1
MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD = 2
MIOPEN_WEIGHT_BIAS_FUSED_ADD = 3
MIOPEN_ELEMENTWISE_AFFINE_T5 = 4
MIOPEN_WEIGHT_BIAS_T5 = 5

miopenBatchNormMode_t = c_int
miopenBNPerActivation = 0
miopenBNSpatial = 1

miopenActivationMode_t = c_int
miopenActivationPASTHRU = 0
miopenActivationLOGISTIC = 1
miopenActivationTANH = 2
miopenActivationRELU = 3
miopenActivationSOFTRELU = 4
miopenActivationABS = 5
miopenActivationPOWER = 6
miopenActivationCLIPPEDRELU = 7
miopenActivationLEAKYRELU = 8
miopenActivationELU = 9
miopenActivationCLAMP = 10

miopenSoftmaxAlgorithm_t = c_int
MIOPEN_SOFTMAX_FAST = 0
MIOPEN_SOFTMAX_ACCURATE = 1
MIOPEN_SOFTMAX_LOG = 2

miopenSoftmaxMode_t = c_int
MIOPEN_SOFTMAX_MODE_INSTANCE = 0
MIOPEN_SOFTMAX_MODE_CHANNEL = 1

miopenReduceTensorOp_t = c_int
MIOPEN_REDUCE_TENSOR_ADD = 0
MIOPEN_REDUCE_TENSOR_MUL = 1
MIOPEN_REDUCE_TENSOR_MIN = 2
MIOPEN_REDUCE_TENSOR_MAX = 3
MIOPEN_REDUCE_TENSOR_AMAX = 4
MIOPEN_REDUCE_TENSOR_AVG = 5
MIOPEN_REDUCE_TENSOR_NORM1 = 6
MIOPEN_REDUCE_TENSOR_NORM2 = 7

miopenNanPropagation_t = c_int
MIOPEN_NOT_PROPAGATE_NAN = 0
MIOPEN_PROPAGATE_NAN = 1

miopenReduceTensorIndices_t = c_int
MIOPEN_REDUCE_TENSOR_NO_INDICES = 0
MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES = 1

miopenIndicesType_t = c_int
MIOPEN_32BIT_INDICES = 0
MIOPEN_64BIT_INDICES = 1
MIOPEN_16BIT_INDICES = 2
MIOPEN_8BIT_INDICES = 3

miopenConvolutionAttrib_t = c_int
MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL = 0
MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC = 1
MIOPEN_CONVOLUTION_ATTRIB_FP8_ROUNDING_MODE = 2

miopenConvolutionFindMode_t = c_int
miopenConvolutionFindModeNormal = 1
miopenConvolutionFindModeFast = 2
miopenConvolutionFindModeHybrid = 3
miopenConvolutionFindModeDynamicHybrid = 5
miopenConvolutionFindModeDefault = 5
miopenConvolutionFindModeTrustVerify = 6
miopenConvolutionFindModeTrustVerifyFull = 7

miopenConvFwdAlgorithm_t = c_int
miopenConvolutionFwdAlgoGEMM = 0
miopenConvolutionFwdAlgoDirect = 1
miopenConvolutionFwdAlgoFFT = 2
miopenConvolutionFwdAlgoWinograd = 3
miopenConvolutionFwdAlgoImplicitGEMM = 5

miopenConvBwdWeightsAlgorithm_t = c_int
miopenConvolutionBwdWeightsAlgoGEMM = 0
miopenConvolutionBwdWeightsAlgoDirect = 1
miopenConvolutionBwdWeightsAlgoWinograd = 3
miopenConvolutionBwdWeightsAlgoImplicitGEMM = 5

miopenConvBwdDataAlgorithm_t = c_int
miopenConvolutionBwdDataAlgoGEMM = 0
miopenConvolutionBwdDataAlgoDirect = 1
miopenConvolutionBwdDataAlgoFFT = 2
miopenConvolutionBwdDataAlgoWinograd = 3
miopenTransposeBwdDataAlgoGEMM = 4
miopenConvolutionBwdDataAlgoImplicitGEMM = 5

miopenConvAlgorithm_t = c_int
miopenConvolutionAlgoGEMM = 0
miopenConvolutionAlgoDirect = 1
miopenConvolutionAlgoFFT = 2
miopenConvolutionAlgoWinograd = 3
miopenConvolutionAlgoImplicitGEMM = 5

miopenFusionDirection_t = c_int
miopenVerticalFusion = 0
miopenHorizontalFusion = 1

miopenRNNMode_t = c_int
miopenRNNRELU = 0
miopenRNNTANH = 1
miopenLSTM = 2
miopenGRU = 3

miopenRNNInputMode_t = c_int
miopenRNNlinear = 0
miopenRNNskip = 1

miopenRNNAlgo_t = c_int
miopenRNNdefault = 0
miopenRNNfundamental = 1
miopenRNNroundedDynamic = 2

miopenRNNDirectionMode_t = c_int
miopenRNNunidirection = 0
miopenRNNbidirection = 1

miopenRNNBiasMode_t = c_int
miopenRNNNoBias = 0
miopenRNNwithBias = 1

miopenRNNGEMMalgoMode_t = c_int
miopenRNNAlgoGEMM = 0

miopenRNNPaddingMode_t = c_int
miopenRNNIONotPadded = 0
miopenRNNIOWithPadding = 1

miopenRNNFWDMode_t = c_int
miopenRNNTraining = 0
miopenRNNInference = 1

miopenRNNBaseLayout_t = c_int
miopenRNNDataUnknownLayout = 0
miopenRNNDataSeqMajorNotPadded = 1
miopenRNNDataSeqMajorPadded = 2
miopenRNNDataBatchMajorPadded = 3

miopenCTCLossAlgo_t = c_int
MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC = 0

miopenRNGType_t = c_int
MIOPEN_RNG_PSEUDO_XORWOW = 0

miopenProblemDirection_t = c_int
miopenProblemDirectionForward = 0
miopenProblemDirectionBackward = 1
miopenProblemDirectionBackwardWeights = 2
miopenProblemDirectionInference = 4

miopenTensorArgumentId_t = c_uint
miopenTensorArgumentIdInvalid = 0
miopenTensorConvolutionX = 1
miopenTensorConvolutionW = 2
miopenTensorConvolutionY = 3
miopenTensorMhaK = 4
miopenTensorMhaQ = 5
miopenTensorMhaV = 6
miopenTensorMhaDescaleK = 7
miopenTensorMhaDescaleQ = 8
miopenTensorMhaDescaleV = 9
miopenTensorMhaDescaleS = 10
miopenTensorMhaScaleS = 11
miopenTensorMhaScaleO = 12
miopenTensorMhaDropoutProbability = 13
miopenTensorMhaDropoutSeed = 14
miopenTensorMhaDropoutOffset = 15
miopenTensorMhaO = 16
miopenTensorMhaAmaxO = 17
miopenTensorMhaAmaxS = 18
miopenTensorMhaM = 19
miopenTensorMhaZInv = 20
miopenTensorMhaDO = 21
miopenTensorMhaDescaleO = 22
miopenTensorMhaDescaleDO = 23
miopenTensorMhaDescaleDS = 24
miopenTensorMhaScaleDS = 25
miopenTensorMhaScaleDQ = 26
miopenTensorMhaScaleDK = 27
miopenTensorMhaScaleDV = 28
miopenTensorMhaDQ = 29
miopenTensorMhaDK = 30
miopenTensorMhaDV = 31
miopenTensorMhaAmaxDQ = 32
miopenTensorMhaAmaxDK = 33
miopenTensorMhaAmaxDV = 34
miopenTensorMhaAmaxDS = 35
miopenTensorMhaBias = 36
miopenTensorActivationX = 37
miopenTensorActivationY = 38
miopenTensorActivationDX = 39
miopenTensorActivationDY = 40
miopenTensorBiasX = 41
miopenTensorBiasY = 42
miopenTensorBias = 43
miopenTensorSoftmaxX = 44
miopenTensorSoftmaxY = 45
miopenTensorSoftmaxDX = 46
miopenTensorSoftmaxDY = 47
miopenTensorBatchnormX = 48
miopenTensorBatchnormY = 49
miopenTensorBatchnormRunningMean = 50
miopenTensorBatchnormRunningVariance = 51
miopenTensorBatchnormSavedMean = 52
miopenTensorBatchnormSavedVariance = 53
miopenTensorBatchnormScale = 54
miopenTensorBatchnormScaleDiff = 55
miopenTensorBatchnormEstimatedMean = 56
miopenTensorBatchnormEstimatedVariance = 57
miopenTensorBatchnormBias = 58
miopenTensorBatchnormBiasDiff = 59
miopenTensorBatchnormDX = 60
miopenTensorBatchnormDY = 61
miopenTensorArgumentIsScalar = 2147483648
miopenTensorMhaMask = 2147483649
miopenScalarBatchnormExpAvgFactor = 2147483650
miopenScalarBatchnormEpsilon = 2147483651

miopenFindResultsOrder_t = c_int
miopenFindResultsOrderByTime = 0
miopenFindResultsOrderByWorkspaceSize = 1

miopenMhaMask_t = c_int
miopenMhaMaskNone = 0
miopenMhaMaskCausal = 1

miopenReduceCalculationNanPropagation_t = c_int
MIOPEN_REDUCE_CALCULATION_NOT_PROPAGATE_NAN = 0
MIOPEN_REDUCE_CALCULATION_PROPAGATE_NAN = 1

miopenReduceCalculationOp_t = c_int
MIOPEN_REDUCE_CALCULATION_PROD = 1
MIOPEN_REDUCE_CALCULATION_SUM = 2

miopenReduceExtremeOp_t = c_int
MIOPEN_REDUCE_EXTREME_ARGMIN = 1
MIOPEN_REDUCE_EXTREME_ARGMAX = 2
MIOPEN_REDUCE_EXTREME_MIN = 3
MIOPEN_REDUCE_EXTREME_MAX = 4

miopenBackendDescriptorType_t = c_int
MIOPEN_BACKEND_CONVOLUTION_DESCRIPTOR = 0
MIOPEN_BACKEND_ENGINE_DESCRIPTOR = 1
MIOPEN_BACKEND_ENGINECFG_DESCRIPTOR = 2
MIOPEN_BACKEND_ENGINEHEUR_DESCRIPTOR = 3
MIOPEN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 4
MIOPEN_BACKEND_INTERMEDIATE_INFO_DESCRIPTOR = 5
MIOPEN_BACKEND_KNOB_CHOICE_DESCRIPTOR = 6
MIOPEN_BACKEND_KNOB_INFO_DESCRIPTOR = 7
MIOPEN_BACKEND_LAYOUT_INFO_DESCRIPTOR = 8
MIOPEN_BACKEND_MATMUL_DESCRIPTOR = 9
MIOPEN_BACKEND_OPERATION_CONCAT_DESCRIPTOR = 10
MIOPEN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR = 11
MIOPEN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR = 12
MIOPEN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 13
MIOPEN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR = 14
MIOPEN_BACKEND_OPERATION_MATMUL_DESCRIPTOR = 15
MIOPEN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR = 16
MIOPEN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR = 17
MIOPEN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 18
MIOPEN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR = 19
MIOPEN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR = 20
MIOPEN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR = 21
MIOPEN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR = 22
MIOPEN_BACKEND_OPERATION_RNG_DESCRIPTOR = 23
MIOPEN_BACKEND_OPERATION_SIGNAL_DESCRIPTOR = 24
MIOPEN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 25
MIOPEN_BACKEND_POINTWISE_DESCRIPTOR = 26
MIOPEN_BACKEND_REDUCTION_DESCRIPTOR = 27
MIOPEN_BACKEND_RESAMPLE_DESCRIPTOR = 28
MIOPEN_BACKEND_RNG_DESCRIPTOR = 29
MIOPEN_BACKEND_TENSOR_DESCRIPTOR = 30
MIOPEN_BACKEND_VARIANT_PACK_DESCRIPTOR = 31

miopenBackendAttributeName_t = c_int
MIOPEN_ATTR_POINTWISE_MODE = 0
MIOPEN_ATTR_POINTWISE_MATH_PREC = 1
MIOPEN_ATTR_POINTWISE_NAN_PROPAGATION = 2
MIOPEN_ATTR_POINTWISE_RELU_LOWER_CLIP = 3
MIOPEN_ATTR_POINTWISE_RELU_UPPER_CLIP = 4
MIOPEN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE = 5
MIOPEN_ATTR_POINTWISE_ELU_ALPHA = 6
MIOPEN_ATTR_POINTWISE_SOFTPLUS_BETA = 7
MIOPEN_ATTR_POINTWISE_SWISH_BETA = 8
MIOPEN_ATTR_POINTWISE_AXIS = 9
MIOPEN_ATTR_CONVOLUTION_COMP_TYPE = 100
MIOPEN_ATTR_CONVOLUTION_CONV_MODE = 101
MIOPEN_ATTR_CONVOLUTION_DILATIONS = 102
MIOPEN_ATTR_CONVOLUTION_FILTER_STRIDES = 103
MIOPEN_ATTR_CONVOLUTION_POST_PADDINGS = 104
MIOPEN_ATTR_CONVOLUTION_PRE_PADDINGS = 105
MIOPEN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106
MIOPEN_ATTR_ENGINEHEUR_MODE = 200
MIOPEN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201
MIOPEN_ATTR_ENGINEHEUR_RESULTS = 202
MIOPEN_ATTR_ENGINEHEUR_SM_COUNT_TARGET = 203
MIOPEN_ATTR_ENGINECFG_ENGINE = 300
MIOPEN_ATTR_ENGINECFG_INTERMEDIATE_INFO = 301
MIOPEN_ATTR_ENGINECFG_KNOB_CHOICES = 302
MIOPEN_ATTR_EXECUTION_PLAN_HANDLE = 400
MIOPEN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401
MIOPEN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402
MIOPEN_ATTR_EXECUTION_PLAN_COMPUTED_INTERMEDIATE_UIDS = 403
MIOPEN_ATTR_EXECUTION_PLAN_RUN_ONLY_INTERMEDIATE_UIDS = 404
MIOPEN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION = 405
MIOPEN_ATTR_INTERMEDIATE_INFO_UNIQUE_ID = 500
MIOPEN_ATTR_INTERMEDIATE_INFO_SIZE = 501
MIOPEN_ATTR_INTERMEDIATE_INFO_DEPENDENT_DATA_UIDS = 502
MIOPEN_ATTR_INTERMEDIATE_INFO_DEPENDENT_ATTRIBUTES = 503
MIOPEN_ATTR_KNOB_CHOICE_KNOB_TYPE = 600
MIOPEN_ATTR_KNOB_CHOICE_KNOB_VALUE = 601
MIOPEN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700
MIOPEN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA = 701
MIOPEN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702
MIOPEN_ATTR_OPERATION_CONVOLUTION_FORWARD_W = 703
MIOPEN_ATTR_OPERATION_CONVOLUTION_FORWARD_X = 704
MIOPEN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y = 705
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA = 706
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA = 707
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC = 708
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W = 709
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX = 710
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY = 711
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA = 712
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA = 713
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC = 714
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW = 715
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X = 716
MIOPEN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY = 717
MIOPEN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750
MIOPEN_ATTR_OPERATION_POINTWISE_XDESC = 751
MIOPEN_ATTR_OPERATION_POINTWISE_BDESC = 752
MIOPEN_ATTR_OPERATION_POINTWISE_YDESC = 753
MIOPEN_ATTR_OPERATION_POINTWISE_ALPHA1 = 754
MIOPEN_ATTR_OPERATION_POINTWISE_ALPHA2 = 755
MIOPEN_ATTR_OPERATION_POINTWISE_DXDESC = 756
MIOPEN_ATTR_OPERATION_POINTWISE_DYDESC = 757
MIOPEN_ATTR_OPERATION_POINTWISE_TDESC = 758
MIOPEN_ATTR_OPERATION_GENSTATS_MODE = 770
MIOPEN_ATTR_OPERATION_GENSTATS_MATH_PREC = 771
MIOPEN_ATTR_OPERATION_GENSTATS_XDESC = 772
MIOPEN_ATTR_OPERATION_GENSTATS_SUMDESC = 773
MIOPEN_ATTR_OPERATION_GENSTATS_SQSUMDESC = 774
MIOPEN_ATTR_OPERATION_BN_FINALIZE_STATS_MODE = 780
MIOPEN_ATTR_OPERATION_BN_FINALIZE_MATH_PREC = 781
MIOPEN_ATTR_OPERATION_BN_FINALIZE_Y_SUM_DESC = 782
MIOPEN_ATTR_OPERATION_BN_FINALIZE_Y_SQ_SUM_DESC = 783
MIOPEN_ATTR_OPERATION_BN_FINALIZE_SCALE_DESC = 784
MIOPEN_ATTR_OPERATION_BN_FINALIZE_BIAS_DESC = 785
MIOPEN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_MEAN_DESC = 786
MIOPEN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_VAR_DESC = 787
MIOPEN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_MEAN_DESC = 788
MIOPEN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_VAR_DESC = 789
MIOPEN_ATTR_OPERATION_BN_FINALIZE_SAVED_MEAN_DESC = 790
MIOPEN_ATTR_OPERATION_BN_FINALIZE_SAVED_INV_STD_DESC = 791
MIOPEN_ATTR_OPERATION_BN_FINALIZE_EQ_SCALE_DESC = 792
MIOPEN_ATTR_OPERATION_BN_FINALIZE_EQ_BIAS_DESC = 793
MIOPEN_ATTR_OPERATION_BN_FINALIZE_ACCUM_COUNT_DESC = 794
MIOPEN_ATTR_OPERATION_BN_FINALIZE_EPSILON_DESC = 795
MIOPEN_ATTR_OPERATION_BN_FINALIZE_EXP_AVERATE_FACTOR_DESC = 796
MIOPEN_ATTR_OPERATIONGRAPH_HANDLE = 800
MIOPEN_ATTR_OPERATIONGRAPH_OPS = 801
MIOPEN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT = 802
MIOPEN_ATTR_TENSOR_BYTE_ALIGNMENT = 900
MIOPEN_ATTR_TENSOR_DATA_TYPE = 901
MIOPEN_ATTR_TENSOR_DIMENSIONS = 902
MIOPEN_ATTR_TENSOR_STRIDES = 903
MIOPEN_ATTR_TENSOR_VECTOR_COUNT = 904
MIOPEN_ATTR_TENSOR_VECTORIZED_DIMENSION = 905
MIOPEN_ATTR_TENSOR_UNIQUE_ID = 906
MIOPEN_ATTR_TENSOR_IS_VIRTUAL = 907
MIOPEN_ATTR_TENSOR_IS_BY_VALUE = 908
MIOPEN_ATTR_TENSOR_REORDERING_MODE = 909
MIOPEN_ATTR_TENSOR_RAGGED_OFFSET_DESC = 910
MIOPEN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000
MIOPEN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001
MIOPEN_ATTR_VARIANT_PACK_INTERMEDIATES = 1002
MIOPEN_ATTR_VARIANT_PACK_WORKSPACE = 1003
MIOPEN_ATTR_LAYOUT_INFO_TENSOR_UID = 1100
MIOPEN_ATTR_LAYOUT_INFO_TYPES = 1101
MIOPEN_ATTR_KNOB_INFO_TYPE = 1200
MIOPEN_ATTR_KNOB_INFO_MAXIMUM_VALUE = 1201
MIOPEN_ATTR_KNOB_INFO_MINIMUM_VALUE = 1202
MIOPEN_ATTR_KNOB_INFO_STRIDE = 1203
MIOPEN_ATTR_ENGINE_OPERATION_GRAPH = 1300
MIOPEN_ATTR_ENGINE_GLOBAL_INDEX = 1301
MIOPEN_ATTR_ENGINE_KNOB_INFO = 1302
MIOPEN_ATTR_ENGINE_NUMERICAL_NOTE = 1303
MIOPEN_ATTR_ENGINE_LAYOUT_INFO = 1304
MIOPEN_ATTR_ENGINE_BEHAVIOR_NOTE = 1305
MIOPEN_ATTR_ENGINE_SM_COUNT_TARGET = 1306
MIOPEN_ATTR_MATMUL_COMP_TYPE = 1500
MIOPEN_ATTR_MATMUL_PADDING_VALUE = 1501
MIOPEN_ATTR_OPERATION_MATMUL_ADESC = 1520
MIOPEN_ATTR_OPERATION_MATMUL_BDESC = 1521
MIOPEN_ATTR_OPERATION_MATMUL_CDESC = 1522
MIOPEN_ATTR_OPERATION_MATMUL_DESC = 1523
MIOPEN_ATTR_OPERATION_MATMUL_IRREGULARLY_STRIDED_BATCH_COUNT = 1524
MIOPEN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC = 1525
MIOPEN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC = 1526
MIOPEN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC = 1527
MIOPEN_ATTR_REDUCTION_OPERATOR = 1600
MIOPEN_ATTR_REDUCTION_COMP_TYPE = 1601
MIOPEN_ATTR_OPERATION_REDUCTION_XDESC = 1610
MIOPEN_ATTR_OPERATION_REDUCTION_YDESC = 1611
MIOPEN_ATTR_OPERATION_REDUCTION_DESC = 1612
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_MATH_PREC = 1620
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC = 1621
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_INVSTD_DESC = 1622
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_BN_SCALE_DESC = 1623
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_X_DESC = 1624
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_DY_DESC = 1625
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_SCALE_DESC = 1626
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_BIAS_DESC = 1627
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_DY_SCALE_DESC = 1628
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_X_SCALE_DESC = 1629
MIOPEN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_BIAS = 1630
MIOPEN_ATTR_RESAMPLE_MODE = 1700
MIOPEN_ATTR_RESAMPLE_COMP_TYPE = 1701
MIOPEN_ATTR_RESAMPLE_SPATIAL_DIMS = 1702
MIOPEN_ATTR_RESAMPLE_POST_PADDINGS = 1703
MIOPEN_ATTR_RESAMPLE_PRE_PADDINGS = 1704
MIOPEN_ATTR_RESAMPLE_STRIDES = 1705
MIOPEN_ATTR_RESAMPLE_WINDOW_DIMS = 1706
MIOPEN_ATTR_RESAMPLE_NAN_PROPAGATION = 1707
MIOPEN_ATTR_RESAMPLE_PADDING_MODE = 1708
MIOPEN_ATTR_OPERATION_RESAMPLE_FWD_XDESC = 1710
MIOPEN_ATTR_OPERATION_RESAMPLE_FWD_YDESC = 1711
MIOPEN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC = 1712
MIOPEN_ATTR_OPERATION_RESAMPLE_FWD_ALPHA = 1713
MIOPEN_ATTR_OPERATION_RESAMPLE_FWD_BETA = 1714
MIOPEN_ATTR_OPERATION_RESAMPLE_FWD_DESC = 1716
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC = 1720
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC = 1721
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC = 1722
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_ALPHA = 1723
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_BETA = 1724
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_DESC = 1725
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_XDESC = 1726
MIOPEN_ATTR_OPERATION_RESAMPLE_BWD_YDESC = 1727
MIOPEN_ATTR_OPERATION_CONCAT_AXIS = 1800
MIOPEN_ATTR_OPERATION_CONCAT_INPUT_DESCS = 1801
MIOPEN_ATTR_OPERATION_CONCAT_INPLACE_INDEX = 1802
MIOPEN_ATTR_OPERATION_CONCAT_OUTPUT_DESC = 1803
MIOPEN_ATTR_OPERATION_SIGNAL_MODE = 1900
MIOPEN_ATTR_OPERATION_SIGNAL_FLAGDESC = 1901
MIOPEN_ATTR_OPERATION_SIGNAL_VALUE = 1902
MIOPEN_ATTR_OPERATION_SIGNAL_XDESC = 1903
MIOPEN_ATTR_OPERATION_SIGNAL_YDESC = 1904
MIOPEN_ATTR_OPERATION_NORM_FWD_MODE = 2000
MIOPEN_ATTR_OPERATION_NORM_FWD_PHASE = 2001
MIOPEN_ATTR_OPERATION_NORM_FWD_XDESC = 2002
MIOPEN_ATTR_OPERATION_NORM_FWD_MEAN_DESC = 2003
MIOPEN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC = 2004
MIOPEN_ATTR_OPERATION_NORM_FWD_SCALE_DESC = 2005
MIOPEN_ATTR_OPERATION_NORM_FWD_BIAS_DESC = 2006
MIOPEN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC = 2007
MIOPEN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC = 2008
MIOPEN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC = 2009
MIOPEN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC = 2010
MIOPEN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC = 2011
MIOPEN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC = 2012
MIOPEN_ATTR_OPERATION_NORM_FWD_YDESC = 2013
MIOPEN_ATTR_OPERATION_NORM_FWD_PEER_STAT_DESCS = 2014
MIOPEN_ATTR_OPERATION_NORM_BWD_MODE = 2100
MIOPEN_ATTR_OPERATION_NORM_BWD_XDESC = 2101
MIOPEN_ATTR_OPERATION_NORM_BWD_MEAN_DESC = 2102
MIOPEN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC = 2103
MIOPEN_ATTR_OPERATION_NORM_BWD_DYDESC = 2104
MIOPEN_ATTR_OPERATION_NORM_BWD_SCALE_DESC = 2105
MIOPEN_ATTR_OPERATION_NORM_BWD_EPSILON_DESC = 2106
MIOPEN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC = 2107
MIOPEN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC = 2108
MIOPEN_ATTR_OPERATION_NORM_BWD_DXDESC = 2109
MIOPEN_ATTR_OPERATION_NORM_BWD_PEER_STAT_DESCS = 2110
MIOPEN_ATTR_OPERATION_RESHAPE_XDESC = 2200
MIOPEN_ATTR_OPERATION_RESHAPE_YDESC = 2201
MIOPEN_ATTR_RNG_DISTRIBUTION = 2300
MIOPEN_ATTR_RNG_NORMAL_DIST_MEAN = 2301
MIOPEN_ATTR_RNG_NORMAL_DIST_STANDARD_DEVIATION = 2302
MIOPEN_ATTR_RNG_UNIFORM_DIST_MAXIMUM = 2303
MIOPEN_ATTR_RNG_UNIFORM_DIST_MINIMUM = 2304
MIOPEN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY = 2305
MIOPEN_ATTR_OPERATION_RNG_YDESC = 2310
MIOPEN_ATTR_OPERATION_RNG_SEED = 2311
MIOPEN_ATTR_OPERATION_RNG_DESC = 2312
MIOPEN_ATTR_OPERATION_RNG_OFFSET_DESC = 2313

miopenBackendAttributeType_t = c_int
MIOPEN_TYPE_HANDLE = 0
MIOPEN_TYPE_DATA_TYPE = 1
MIOPEN_TYPE_BOOLEAN = 2
MIOPEN_TYPE_INT64 = 3
MIOPEN_TYPE_FLOAT = 4
MIOPEN_TYPE_DOUBLE = 5
MIOPEN_TYPE_VOID_PTR = 6
MIOPEN_TYPE_CONVOLUTION_MODE = 7
MIOPEN_TYPE_HEUR_MODE = 8
MIOPEN_TYPE_KNOB_TYPE = 9
MIOPEN_TYPE_NAN_PROPOGATION = 10
MIOPEN_TYPE_NUMERICAL_NOTE = 11
MIOPEN_TYPE_LAYOUT_TYPE = 12
MIOPEN_TYPE_ATTRIB_NAME = 13
MIOPEN_TYPE_POINTWISE_MODE = 14
MIOPEN_TYPE_BACKEND_DESCRIPTOR = 15
MIOPEN_TYPE_GENSTATS_MODE = 16
MIOPEN_TYPE_BN_FINALIZE_STATS_MODE = 17
MIOPEN_TYPE_REDUCTION_OPERATOR_TYPE = 18
MIOPEN_TYPE_BEHAVIOR_NOTE = 19
MIOPEN_TYPE_TENSOR_REORDERING_MODE = 20
MIOPEN_TYPE_RESAMPLE_MODE = 21
MIOPEN_TYPE_PADDING_MODE = 22
MIOPEN_TYPE_INT32 = 23
MIOPEN_TYPE_CHAR = 24
MIOPEN_TYPE_SIGNAL_MODE = 25
MIOPEN_TYPE_FRACTION = 26
MIOPEN_TYPE_NORM_MODE = 27
MIOPEN_TYPE_NORM_FWD_PHASE = 28
MIOPEN_TYPE_RNG_DISTRIBUTION = 29

miopenPointwiseMode_t = c_int
MIOPEN_POINTWISE_ADD = 0
MIOPEN_POINTWISE_ADD_SQUARE = 1
MIOPEN_POINTWISE_DIV = 2
MIOPEN_POINTWISE_MAX = 3
MIOPEN_POINTWISE_MIN = 4
MIOPEN_POINTWISE_MOD = 5
MIOPEN_POINTWISE_MUL = 6
MIOPEN_POINTWISE_POW = 7
MIOPEN_POINTWISE_SUB = 8
MIOPEN_POINTWISE_ABS = 9
MIOPEN_POINTWISE_CEIL = 10
MIOPEN_POINTWISE_COS = 11
MIOPEN_POINTWISE_EXP = 12
MIOPEN_POINTWISE_FLOOR = 13
MIOPEN_POINTWISE_LOG = 14
MIOPEN_POINTWISE_NEG = 15
MIOPEN_POINTWISE_RSQRT = 16
MIOPEN_POINTWISE_SIN = 17
MIOPEN_POINTWISE_SQRT = 18
MIOPEN_POINTWISE_TAN = 19
MIOPEN_POINTWISE_ERF = 20
MIOPEN_POINTWISE_IDENTITY = 21
MIOPEN_POINTWISE_RELU_FWD = 22
MIOPEN_POINTWISE_TANH_FWD = 23
MIOPEN_POINTWISE_SIGMOID_FWD = 24
MIOPEN_POINTWISE_ELU_FWD = 25
MIOPEN_POINTWISE_GELU_FWD = 26
MIOPEN_POINTWISE_SOFTPLUS_FWD = 27
MIOPEN_POINTWISE_SWISH_FWD = 28
MIOPEN_POINTWISE_GELU_APPROX_TANH_FWD = 29
MIOPEN_POINTWISE_RELU_BWD = 30
MIOPEN_POINTWISE_TANH_BWD = 31
MIOPEN_POINTWISE_SIGMOID_BWD = 32
MIOPEN_POINTWISE_ELU_BWD = 33
MIOPEN_POINTWISE_GELU_BWD = 34
MIOPEN_POINTWISE_SOFTPLUS_BWD = 35
MIOPEN_POINTWISE_SWISH_BWD = 36
MIOPEN_POINTWISE_GELU_APPROX_TANH_BWD = 37
MIOPEN_POINTWISE_CMP_EQ = 38
MIOPEN_POINTWISE_CMP_NEQ = 39
MIOPEN_POINTWISE_CMP_GT = 40
MIOPEN_POINTWISE_CMP_GE = 41
MIOPEN_POINTWISE_CMP_LT = 42
MIOPEN_POINTWISE_CMP_LE = 43
MIOPEN_POINTWISE_LOGICAL_AND = 44
MIOPEN_POINTWISE_LOGICAL_OR = 45
MIOPEN_POINTWISE_LOGICAL_NOT = 46
MIOPEN_POINTWISE_GEN_INDEX = 47
MIOPEN_POINTWISE_BINARY_SELECT = 48
MIOPEN_POINTWISE_RECIPROCAL = 49

miopenRngDistribution_t = c_int
MIOPEN_RNG_DISTRIBUTION_BERNOULLI = 0
MIOPEN_RNG_DISTRIBUTION_UNIFORM = 1
MIOPEN_RNG_DISTRIBUTION_NORMAL = 2

miopenAlphaBetaCase_t = c_int
DEFAULT = 0
SCALE = 1
BILINEAR = 2
ERROR_STATE = 3

miopenBackendHeurMode_t = c_int
MIOPEN_HEUR_MODE_INSTANT = 0
MIOPEN_HEUR_MODE_B = 1
MIOPEN_HEUR_MODE_FALLBACK = 2
MIOPEN_HEUR_MODE_A = 3
MIOPEN_HEUR_MODES_COUNT = 4

miopenLossReductionMode_t = c_int
MIOPEN_LOSS_REDUCTION_NONE = 0
MIOPEN_LOSS_REDUCTION_SUM = 1
MIOPEN_LOSS_REDUCTION_MEAN = 2

miopenTuningPolicy_t = c_int
miopenTuningPolicyNone = 1
miopenTuningPolicyDbUpdate = 2
miopenTuningPolicySearch = 3
miopenTuningPolicySearchDbUpdate = 4
miopenTuningPolicyDbClean = 5

class _miopenConvAlgoPerf_t_0(Union):
    _fields_ = [("fwd_algo", miopenConvFwdAlgorithm_t), ("bwd_weights_algo", miopenConvBwdWeightsAlgorithm_t), ("bwd_data_algo", miopenConvBwdDataAlgorithm_t)]

class miopenConvAlgoPerf_t(Structure):
    _anonymous_ = ["_0"]
    _fields_ = [("_0", _miopenConvAlgoPerf_t_0), ("time", c_float), ("memory", c_size_t)]

class miopenConvSolution_t(Structure):
    _fields_ = [("time", c_float), ("workspace_size", c_size_t), ("solution_id", c_uint64), ("algorithm", miopenConvAlgorithm_t)]

class miopenTensorArgument_t(Structure):
    _fields_ = [("id", miopenTensorArgumentId_t), ("descriptor", POINTER(miopenTensorDescriptor_t)), ("buffer", c_void_p)]

miopenGetErrorString = Function(c_char_p, miopenStatus_t, parameters="miopenStatus_t error")
miopenGetVersion = Function(miopenStatus_t, POINTER(c_size_t), POINTER(c_size_t), POINTER(c_size_t), parameters="size_t* major, size_t* minor, size_t* patch")
miopenCreate = Function(miopenStatus_t, POINTER(miopenHandle_t), parameters="miopenHandle_t* handle")
miopenCreateWithStream = Function(miopenStatus_t, POINTER(miopenHandle_t), miopenAcceleratorQueue_t, parameters="miopenHandle_t* handle, miopenAcceleratorQueue_t stream")
miopenDestroy = Function(miopenStatus_t, miopenHandle_t, parameters="miopenHandle_t handle")
miopenSetStream = Function(miopenStatus_t, miopenHandle_t, miopenAcceleratorQueue_t, parameters="miopenHandle_t handle, miopenAcceleratorQueue_t streamID")
miopenGetStream = Function(miopenStatus_t, miopenHandle_t, POINTER(miopenAcceleratorQueue_t), parameters="miopenHandle_t handle, miopenAcceleratorQueue_t* streamID")
miopenSetAllocator = Function(miopenStatus_t, miopenHandle_t, miopenAllocatorFunction, miopenDeallocatorFunction, c_void_p, parameters="miopenHandle_t handle, miopenAllocatorFunction allocator, miopenDeallocatorFunction deallocator, void* allocatorContext")
miopenGetKernelTime = Function(miopenStatus_t, miopenHandle_t, POINTER(c_float), parameters="miopenHandle_t handle, float* time")
miopenEnableProfiling = Function(miopenStatus_t, miopenHandle_t, c_bool, parameters="miopenHandle_t handle, bool enable")
miopenCreateTensorDescriptor = Function(miopenStatus_t, POINTER(miopenTensorDescriptor_t), parameters="miopenTensorDescriptor_t* tensorDesc")
miopenSet4dTensorDescriptor = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenDataType_t, c_int, c_int, c_int, c_int, parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int n, int c, int h, int w")
miopenSetNdTensorDescriptorWithLayout = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenDataType_t, miopenTensorLayout_t, POINTER(c_int), c_int, parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, miopenTensorLayout_t tensorLayout, const int* lens, int num_lens")
miopenSet4dTensorDescriptorEx = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenDataType_t, c_int, c_int, c_int, c_int, c_int, c_int, c_int, c_int, parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int n, int c, int h, int w, int nStride, int cStride, int hStride, int wStride")
miopenGet4dTensorDescriptor = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(miopenDataType_t), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t* dataType, int* n, int* c, int* h, int* w, int* nStride, int* cStride, int* hStride, int* wStride")
miopenSetTensorDescriptor = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenDataType_t, c_int, POINTER(c_int), POINTER(c_int), parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int nbDims, const int* dimsA, const int* stridesA")
miopenSetTensorDescriptorV2 = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenDataType_t, c_int, POINTER(c_size_t), POINTER(c_size_t), parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int nbDims, const size_t* dimsA, const size_t* stridesA")
miopenSetTensorCastType = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenDataType_t, parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t cast_type")
miopenGetTensorDescriptorSize = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(c_int), parameters="miopenTensorDescriptor_t tensorDesc, int* size")
miopenGetTensorDescriptor = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(miopenDataType_t), POINTER(c_int), POINTER(c_int), parameters="miopenTensorDescriptor_t tensorDesc, miopenDataType_t* dataType, int* dimsA, int* stridesA")
miopenDestroyTensorDescriptor = Function(miopenStatus_t, miopenTensorDescriptor_t, parameters="miopenTensorDescriptor_t tensorDesc")
miopenCreateSeqTensorDescriptor = Function(miopenStatus_t, POINTER(miopenSeqTensorDescriptor_t), parameters="miopenSeqTensorDescriptor_t* tensorDesc")
miopenDestroySeqTensorDescriptor = Function(miopenStatus_t, miopenSeqTensorDescriptor_t, parameters="miopenSeqTensorDescriptor_t tensorDesc")
miopenOpTensor = Function(miopenStatus_t, miopenHandle_t, miopenTensorOp_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorOp_t tensorOp, const void* alpha1, miopenTensorDescriptor_t aDesc, const void* A, const void* alpha2, miopenTensorDescriptor_t bDesc, const void* B, const void* beta, miopenTensorDescriptor_t cDesc, void* C")
miopenSetTensor = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t yDesc, void* y, const void* alpha")
miopenScaleTensor = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t yDesc, void* y, const void* alpha")
miopenGetTensorNumBytes = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenTensorDescriptor_t tensorDesc, size_t* numBytes")
miopenTransformTensor = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t yDesc, void* y")
miopenCreateConvolutionDescriptor = Function(miopenStatus_t, POINTER(miopenConvolutionDescriptor_t), parameters="miopenConvolutionDescriptor_t* convDesc")
miopenInitConvolutionDescriptor = Function(miopenStatus_t, miopenConvolutionDescriptor_t, miopenConvolutionMode_t, c_int, c_int, c_int, c_int, c_int, c_int, parameters="miopenConvolutionDescriptor_t convDesc, miopenConvolutionMode_t c_mode, int pad_h, int pad_w, int stride_h, int stride_w, int dilation_h, int dilation_w")
miopenInitConvolutionNdDescriptor = Function(miopenStatus_t, miopenConvolutionDescriptor_t, c_int, POINTER(c_int), POINTER(c_int), POINTER(c_int), miopenConvolutionMode_t, parameters="miopenConvolutionDescriptor_t convDesc, int spatialDim, const int* padA, const int* strideA, const int* dilationA, miopenConvolutionMode_t c_mode")
miopenGetConvolutionSpatialDim = Function(miopenStatus_t, miopenConvolutionDescriptor_t, POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, int* spatialDim")
miopenGetConvolutionDescriptor = Function(miopenStatus_t, miopenConvolutionDescriptor_t, POINTER(miopenConvolutionMode_t), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, miopenConvolutionMode_t* c_mode, int* pad_h, int* pad_w, int* stride_h, int* stride_w, int* dilation_h, int* dilation_w")
miopenGetConvolutionNdDescriptor = Function(miopenStatus_t, miopenConvolutionDescriptor_t, c_int, POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(miopenConvolutionMode_t), parameters="miopenConvolutionDescriptor_t convDesc, int requestedSpatialDim, int* spatialDim, int* padA, int* strideA, int* dilationA, miopenConvolutionMode_t* c_mode")
miopenGetConvolutionGroupCount = Function(miopenStatus_t, miopenConvolutionDescriptor_t, POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, int* groupCount")
miopenSetConvolutionGroupCount = Function(miopenStatus_t, miopenConvolutionDescriptor_t, c_int, parameters="miopenConvolutionDescriptor_t convDesc, int groupCount")
miopenSetTransposeConvOutputPadding = Function(miopenStatus_t, miopenConvolutionDescriptor_t, c_int, c_int, parameters="miopenConvolutionDescriptor_t convDesc, int adj_h, int adj_w")
miopenSetTransposeConvNdOutputPadding = Function(miopenStatus_t, miopenConvolutionDescriptor_t, c_int, POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, int spatialDim, const int* adjA")
miopenGetConvolutionForwardOutputDim = Function(miopenStatus_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t inputTensorDesc, miopenTensorDescriptor_t filterDesc, int* n, int* c, int* h, int* w")
miopenGetConvolutionNdForwardOutputDim = Function(miopenStatus_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_int), POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t inputTensorDesc, miopenTensorDescriptor_t filterDesc, int* nDim, int* outputTensorDimA")
miopenDestroyConvolutionDescriptor = Function(miopenStatus_t, miopenConvolutionDescriptor_t, parameters="miopenConvolutionDescriptor_t convDesc")
miopenSetConvolutionAttribute = Function(miopenStatus_t, miopenConvolutionDescriptor_t, miopenConvolutionAttrib_t, c_int, parameters="miopenConvolutionDescriptor_t convDesc, miopenConvolutionAttrib_t attr, int value")
miopenGetConvolutionAttribute = Function(miopenStatus_t, miopenConvolutionDescriptor_t, miopenConvolutionAttrib_t, POINTER(c_int), parameters="miopenConvolutionDescriptor_t convDesc, miopenConvolutionAttrib_t attr, int* value")
miopenSetConvolutionFindMode = Function(miopenStatus_t, miopenConvolutionDescriptor_t, miopenConvolutionFindMode_t, parameters="miopenConvolutionDescriptor_t convDesc, miopenConvolutionFindMode_t findMode")
miopenGetConvolutionFindMode = Function(miopenStatus_t, miopenConvolutionDescriptor_t, POINTER(miopenConvolutionFindMode_t), parameters="miopenConvolutionDescriptor_t convDesc, miopenConvolutionFindMode_t* findMode")
miopenConvolutionForwardGetSolutionCount = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, size_t* solutionCount")
miopenConvolutionForwardGetSolution = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_size_t, POINTER(c_size_t), POINTER(miopenConvSolution_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, size_t maxSolutionCount, size_t* solutionCount, miopenConvSolution_t* solutions")
miopenConvolutionForwardGetSolutionWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_uint64, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, uint64_t solution_id, size_t* workSpaceSize")
miopenConvolutionForwardCompileSolution = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_uint64, parameters="miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, uint64_t solution_id")
miopenConvolutionForwardImmediate = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_uint64, parameters="miopenHandle_t handle, miopenTensorDescriptor_t wDesc, const void* w, miopenTensorDescriptor_t xDesc, const void* x, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, void* y, void* workSpace, size_t workSpaceSize, uint64_t solution_id")
miopenConvolutionBackwardDataGetSolutionCount = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t wDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, size_t* solutionCount")
miopenConvolutionBackwardDataGetSolution = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_size_t, POINTER(c_size_t), POINTER(miopenConvSolution_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t wDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, size_t maxSolutionCount, size_t* solutionCount, miopenConvSolution_t* solutions")
miopenConvolutionBackwardDataGetSolutionWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_uint64, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t wDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, uint64_t solution_id, size_t* workSpaceSize")
miopenConvolutionBackwardDataCompileSolution = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_uint64, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t wDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, uint64_t solution_id")
miopenConvolutionBackwardDataImmediate = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_uint64, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t wDesc, const void* w, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, void* dx, void* workSpace, size_t workSpaceSize, uint64_t solution_id")
miopenConvolutionBackwardWeightsGetSolutionCount = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, size_t* solutionCount")
miopenConvolutionBackwardWeightsGetSolution = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_size_t, POINTER(c_size_t), POINTER(miopenConvSolution_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, size_t maxSolutionCount, size_t* solutionCount, miopenConvSolution_t* solutions")
miopenConvolutionBackwardWeightsGetSolutionWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_uint64, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, uint64_t solution_id, size_t* workSpaceSize")
miopenConvolutionBackwardWeightsCompileSolution = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_uint64, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, uint64_t solution_id")
miopenConvolutionBackwardWeightsImmediate = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_uint64, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, void* dw, void* workSpace, size_t workSpaceSize, uint64_t solution_id")
miopenConvolutionForwardGetWorkSpaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, size_t* workSpaceSize")
miopenFindConvolutionForwardAlgorithm = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, POINTER(c_int), POINTER(miopenConvAlgoPerf_t), c_void_p, c_size_t, c_bool, parameters="miopenHandle_t handle, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t wDesc, const void* w, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t yDesc, void* y, int requestAlgoCount, int* returnedAlgoCount, miopenConvAlgoPerf_t* perfResults, void* workSpace, size_t workSpaceSize, bool exhaustiveSearch")
miopenConvolutionForward = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenConvFwdAlgorithm_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t wDesc, const void* w, miopenConvolutionDescriptor_t convDesc, miopenConvFwdAlgorithm_t algo, const void* beta, miopenTensorDescriptor_t yDesc, void* y, void* workSpace, size_t workSpaceSize")
miopenConvolutionForwardBias = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t bDesc, const void* b, const void* beta, miopenTensorDescriptor_t yDesc, void* y")
miopenConvolutionBackwardDataGetWorkSpaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t wDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, size_t* workSpaceSize")
miopenFindConvolutionBackwardDataAlgorithm = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, POINTER(c_int), POINTER(miopenConvAlgoPerf_t), c_void_p, c_size_t, c_bool, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t wDesc, const void* w, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dxDesc, void* dx, int requestAlgoCount, int* returnedAlgoCount, miopenConvAlgoPerf_t* perfResults, void* workSpace, size_t workSpaceSize, bool exhaustiveSearch")
miopenConvolutionBackwardData = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenConvBwdDataAlgorithm_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t wDesc, const void* w, miopenConvolutionDescriptor_t convDesc, miopenConvBwdDataAlgorithm_t algo, const void* beta, miopenTensorDescriptor_t dxDesc, void* dx, void* workSpace, size_t workSpaceSize")
miopenConvolutionBackwardWeightsGetWorkSpaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, size_t* workSpaceSize")
miopenFindConvolutionBackwardWeightsAlgorithm = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, POINTER(c_int), POINTER(miopenConvAlgoPerf_t), c_void_p, c_size_t, c_bool, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t dwDesc, void* dw, int requestAlgoCount, int* returnedAlgoCount, miopenConvAlgoPerf_t* perfResults, void* workSpace, size_t workSpaceSize, bool exhaustiveSearch")
miopenConvolutionBackwardWeights = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenConvBwdWeightsAlgorithm_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, miopenConvolutionDescriptor_t convDesc, miopenConvBwdWeightsAlgorithm_t algo, const void* beta, miopenTensorDescriptor_t dwDesc, void* dw, void* workSpace, size_t workSpaceSize")
miopenConvolutionBackwardBias = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t dyDesc, const void* dy, const void* beta, miopenTensorDescriptor_t dbDesc, void* db")
miopenCreatePoolingDescriptor = Function(miopenStatus_t, POINTER(miopenPoolingDescriptor_t), parameters="miopenPoolingDescriptor_t* poolDesc")
miopenSetPoolingIndexType = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenIndexType_t, parameters="miopenPoolingDescriptor_t poolDesc, miopenIndexType_t index_type")
miopenGetPoolingIndexType = Function(miopenStatus_t, miopenPoolingDescriptor_t, POINTER(miopenIndexType_t), parameters="miopenPoolingDescriptor_t poolDesc, miopenIndexType_t* index_type")
miopenSetPoolingWorkSpaceIndexMode = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenPoolingWorkspaceIndexMode_t, parameters="miopenPoolingDescriptor_t poolDesc, miopenPoolingWorkspaceIndexMode_t workspace_index")
miopenGetPoolingWorkSpaceIndexMode = Function(miopenStatus_t, miopenPoolingDescriptor_t, POINTER(miopenPoolingWorkspaceIndexMode_t), parameters="miopenPoolingDescriptor_t poolDesc, miopenPoolingWorkspaceIndexMode_t* workspace_index")
miopenSet2dPoolingDescriptor = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenPoolingMode_t, c_int, c_int, c_int, c_int, c_int, c_int, parameters="miopenPoolingDescriptor_t poolDesc, miopenPoolingMode_t mode, int windowHeight, int windowWidth, int pad_h, int pad_w, int stride_h, int stride_w")
miopenGet2dPoolingDescriptor = Function(miopenStatus_t, miopenPoolingDescriptor_t, POINTER(miopenPoolingMode_t), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenPoolingDescriptor_t poolDesc, miopenPoolingMode_t* mode, int* windowHeight, int* windowWidth, int* pad_h, int* pad_w, int* stride_h, int* stride_w")
miopenGetPoolingForwardOutputDim = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenTensorDescriptor_t, POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenPoolingDescriptor_t poolDesc, miopenTensorDescriptor_t tensorDesc, int* n, int* c, int* h, int* w")
miopenSetNdPoolingDescriptor = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenPoolingMode_t, c_int, POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenPoolingDescriptor_t poolDesc, miopenPoolingMode_t mode, int nbDims, const int* windowDimA, const int* padA, const int* stridesA")
miopenGetNdPoolingDescriptor = Function(miopenStatus_t, miopenPoolingDescriptor_t, c_int, POINTER(miopenPoolingMode_t), POINTER(c_int), POINTER(c_int), POINTER(c_int), POINTER(c_int), parameters="miopenPoolingDescriptor_t poolDesc, int nbDimsRequested, miopenPoolingMode_t* mode, int* nbDims, int* windowDimA, int* padA, int* stridesA")
miopenGetPoolingNdForwardOutputDim = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenTensorDescriptor_t, c_int, POINTER(c_int), parameters="miopenPoolingDescriptor_t poolDesc, miopenTensorDescriptor_t tensorDesc, int dims, int* tensorDimArr")
miopenPoolingGetWorkSpaceSize = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenTensorDescriptor_t yDesc, size_t* workSpaceSize")
miopenPoolingGetWorkSpaceSizeV2 = Function(miopenStatus_t, miopenPoolingDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenPoolingDescriptor_t poolDesc, miopenTensorDescriptor_t yDesc, size_t* workSpaceSize")
miopenPoolingForward = Function(miopenStatus_t, miopenHandle_t, miopenPoolingDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_bool, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenPoolingDescriptor_t poolDesc, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t yDesc, void* y, bool do_backward, void* workSpace, size_t workSpaceSize")
miopenPoolingBackward = Function(miopenStatus_t, miopenHandle_t, miopenPoolingDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenPoolingDescriptor_t poolDesc, const void* alpha, miopenTensorDescriptor_t yDesc, const void* y, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t dxDesc, void* dx, void* workSpace")
miopenDestroyPoolingDescriptor = Function(miopenStatus_t, miopenPoolingDescriptor_t, parameters="miopenPoolingDescriptor_t poolDesc")
miopenCreateLRNDescriptor = Function(miopenStatus_t, POINTER(miopenLRNDescriptor_t), parameters="miopenLRNDescriptor_t* lrnDesc")
miopenSetLRNDescriptor = Function(miopenStatus_t, miopenLRNDescriptor_t, miopenLRNMode_t, c_uint, c_double, c_double, c_double, parameters="miopenLRNDescriptor_t lrnDesc, miopenLRNMode_t mode, unsigned int lrnN, double lrnAlpha, double lrnBeta, double lrnK")
miopenGetLRNDescriptor = Function(miopenStatus_t, miopenLRNDescriptor_t, POINTER(miopenLRNMode_t), POINTER(c_uint), POINTER(c_double), POINTER(c_double), POINTER(c_double), parameters="miopenLRNDescriptor_t lrnDesc, miopenLRNMode_t* mode, unsigned int* lrnN, double* lrnAlpha, double* lrnBeta, double* lrnK")
miopenLRNGetWorkSpaceSize = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenTensorDescriptor_t yDesc, size_t* workSpaceSize")
miopenLRNForward = Function(miopenStatus_t, miopenHandle_t, miopenLRNDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_bool, c_void_p, parameters="miopenHandle_t handle, miopenLRNDescriptor_t lrnDesc, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t yDesc, void* y, bool do_backward, void* workSpace")
miopenLRNBackward = Function(miopenStatus_t, miopenHandle_t, miopenLRNDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenLRNDescriptor_t lrnDesc, const void* alpha, miopenTensorDescriptor_t yDesc, const void* y, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t dxDesc, void* dx, const void* workSpace")
miopenDestroyLRNDescriptor = Function(miopenStatus_t, miopenLRNDescriptor_t, parameters="miopenLRNDescriptor_t lrnDesc")
miopenLayerNormForward = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_float, c_int32, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenNormMode_t mode, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t biasDesc, const void* bias, float epsilon, int32_t normalized_dim, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t meanDesc, void* mean, miopenTensorDescriptor_t rstdDesc, void* rstd")
miopenCatForward = Function(miopenStatus_t, miopenHandle_t, c_int32, POINTER(miopenTensorDescriptor_t), POINTER(c_void_p), miopenTensorDescriptor_t, c_void_p, c_int32, parameters="miopenHandle_t handle, int32_t xCount, const miopenTensorDescriptor_t* xDescs, const void* const* xs, miopenTensorDescriptor_t yDesc, void* y, int32_t dim")
miopenDeriveBNTensorDescriptor = Function(miopenStatus_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenBatchNormMode_t, parameters="miopenTensorDescriptor_t derivedBnDesc, miopenTensorDescriptor_t xDesc, miopenBatchNormMode_t bn_mode")
miopenBatchNormalizationForwardTraining = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_double, c_void_p, c_void_p, c_double, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, void* alpha, void* beta, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t bnScaleBiasMeanVarDesc, void* bnScale, void* bnBias, double expAvgFactor, void* resultRunningMean, void* resultRunningVariance, double epsilon, void* resultSaveMean, void* resultSaveInvVariance")
miopenBatchNormalizationForwardTraining_V2 = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_double, c_void_p, c_void_p, c_double, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, void* alpha, void* beta, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t scaleDesc, miopenTensorDescriptor_t biasVarDesc, miopenTensorDescriptor_t savedMeanDesc, miopenTensorDescriptor_t savedVarDesc, void* bnScale, void* bnBias, double expAvgFactor, void* resultRunningMean, void* resultRunningVariance, double epsilon, void* resultSaveMean, void* resultSaveInvVariance")
miopenBatchNormalizationForwardInference = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_double, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, void* alpha, void* beta, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t bnScaleBiasMeanVarDesc, void* bnScale, void* bnBias, void* estimatedMean, void* estimatedVariance, double epsilon")
miopenBatchNormalizationForwardInference_V2 = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_double, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, void* alpha, void* beta, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t scaleDesc, miopenTensorDescriptor_t biasDesc, miopenTensorDescriptor_t estMeanDesc, miopenTensorDescriptor_t estVarianceDesc, void* bnScale, void* bnBias, void* estimatedMean, void* estimatedVariance, double epsilon")
miopenBatchNormalizationBackward = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, c_double, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, const void* alphaDataDiff, const void* betaDataDiff, const void* alphaParamDiff, const void* betaParamDiff, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t dxDesc, void* dx, miopenTensorDescriptor_t bnScaleBiasDiffDesc, const void* bnScale, void* resultBnScaleDiff, void* resultBnBiasDiff, double epsilon, const void* savedMean, const void* savedInvVariance")
miopenBatchNormalizationBackward_V2 = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, c_double, c_void_p, c_void_p, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, const void* alphaDataDiff, const void* betaDataDiff, const void* alphaParamDiff, const void* betaParamDiff, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t dxDesc, void* dx, miopenTensorDescriptor_t scaleDesc, miopenTensorDescriptor_t biasDesc, miopenTensorDescriptor_t savedMeanDesc, miopenTensorDescriptor_t savedVarDesc, const void* bnScale, void* resultBnScaleDiff, void* resultBnBiasDiff, double epsilon, const void* savedMean, const void* savedInvVariance")
miopenCreateActivationDescriptor = Function(miopenStatus_t, POINTER(miopenActivationDescriptor_t), parameters="miopenActivationDescriptor_t* activDesc")
miopenSetActivationDescriptor = Function(miopenStatus_t, miopenActivationDescriptor_t, miopenActivationMode_t, c_double, c_double, c_double, parameters="miopenActivationDescriptor_t activDesc, miopenActivationMode_t mode, double activAlpha, double activBeta, double activGamma")
miopenGetActivationDescriptor = Function(miopenStatus_t, miopenActivationDescriptor_t, POINTER(miopenActivationMode_t), POINTER(c_double), POINTER(c_double), POINTER(c_double), parameters="miopenActivationDescriptor_t activDesc, miopenActivationMode_t* mode, double* activAlpha, double* activBeta, double* activGamma")
miopenActivationForward = Function(miopenStatus_t, miopenHandle_t, miopenActivationDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenActivationDescriptor_t activDesc, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t yDesc, void* y")
miopenActivationBackward = Function(miopenStatus_t, miopenHandle_t, miopenActivationDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenActivationDescriptor_t activDesc, const void* alpha, miopenTensorDescriptor_t yDesc, const void* y, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t dxDesc, void* dx")
miopenDestroyActivationDescriptor = Function(miopenStatus_t, miopenActivationDescriptor_t, parameters="miopenActivationDescriptor_t activDesc")
miopenGLUForward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint32, parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t outputDesc, void* output, uint32_t dim")
miopenGLUBackward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint32, parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t outputGradDesc, const void* outputGrad, miopenTensorDescriptor_t inputGradDesc, void* inputGrad, uint32_t dim")
miopenSoftmaxForward = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t yDesc, void* y")
miopenSoftmaxBackward = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t yDesc, const void* y, miopenTensorDescriptor_t dyDesc, const void* dy, const void* beta, miopenTensorDescriptor_t dxDesc, void* dx")
miopenSoftmaxForward_V2 = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t xDesc, const void* x, const void* beta, miopenTensorDescriptor_t yDesc, void* y, miopenSoftmaxAlgorithm_t algorithm, miopenSoftmaxMode_t mode")
miopenSoftmaxBackward_V2 = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t, parameters="miopenHandle_t handle, const void* alpha, miopenTensorDescriptor_t yDesc, const void* y, miopenTensorDescriptor_t dyDesc, const void* dy, const void* beta, miopenTensorDescriptor_t dxDesc, void* dx, miopenSoftmaxAlgorithm_t algorithm, miopenSoftmaxMode_t mode")
miopenCreateFusionPlan = Function(miopenStatus_t, POINTER(miopenFusionPlanDescriptor_t), miopenFusionDirection_t, miopenTensorDescriptor_t, parameters="miopenFusionPlanDescriptor_t* fusePlanDesc, miopenFusionDirection_t fuseDirection, miopenTensorDescriptor_t inputDesc")
miopenDestroyFusionPlan = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc")
miopenCompileFusionPlan = Function(miopenStatus_t, miopenHandle_t, miopenFusionPlanDescriptor_t, parameters="miopenHandle_t handle, miopenFusionPlanDescriptor_t fusePlanDesc")
miopenFusionPlanGetOp = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, c_int, POINTER(miopenFusionOpDescriptor_t), parameters="miopenFusionPlanDescriptor_t fusePlanDesc, int op_idx, miopenFusionOpDescriptor_t* op")
miopenFusionPlanGetWorkSpaceSize = Function(miopenStatus_t, miopenHandle_t, miopenFusionPlanDescriptor_t, POINTER(c_size_t), miopenConvFwdAlgorithm_t, parameters="miopenHandle_t handle, miopenFusionPlanDescriptor_t fusePlanDesc, size_t* workSpaceSize, miopenConvFwdAlgorithm_t algo")
miopenFusionPlanConvolutionGetAlgo = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, c_int, POINTER(c_int), POINTER(miopenConvFwdAlgorithm_t), parameters="miopenFusionPlanDescriptor_t fusePlanDesc, int requestAlgoCount, int* returnedAlgoCount, miopenConvFwdAlgorithm_t* returnedAlgos")
miopenFusionPlanConvolutionSetAlgo = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, miopenConvFwdAlgorithm_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenConvFwdAlgorithm_t algo")
miopenCreateOpConvForward = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* convOp, miopenConvolutionDescriptor_t convDesc, miopenTensorDescriptor_t wDesc")
miopenCreateOpActivationForward = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenActivationMode_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* activFwdOp, miopenActivationMode_t mode")
miopenCreateOpActivationBackward = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenActivationMode_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* activBwdOp, miopenActivationMode_t mode")
miopenCreateOpBiasForward = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenTensorDescriptor_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* biasOp, miopenTensorDescriptor_t bDesc")
miopenCreateOpBatchNormInference = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenBatchNormMode_t, miopenTensorDescriptor_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* bnOp, miopenBatchNormMode_t bn_mode, miopenTensorDescriptor_t bnScaleBiasMeanVarDesc")
miopenCreateOpBatchNormForward = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenBatchNormMode_t, c_bool, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* bnFwdOp, miopenBatchNormMode_t bn_mode, bool runningMeanVariance")
miopenCreateOpBatchNormBackward = Function(miopenStatus_t, miopenFusionPlanDescriptor_t, POINTER(miopenFusionOpDescriptor_t), miopenBatchNormMode_t, parameters="miopenFusionPlanDescriptor_t fusePlanDesc, miopenFusionOpDescriptor_t* bnBwdOp, miopenBatchNormMode_t bn_mode")
miopenCreateOperatorArgs = Function(miopenStatus_t, POINTER(miopenOperatorArgs_t), parameters="miopenOperatorArgs_t* args")
miopenDestroyOperatorArgs = Function(miopenStatus_t, miopenOperatorArgs_t, parameters="miopenOperatorArgs_t args")
miopenSetOpArgsConvForward = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_void_p, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t convOp, const void* alpha, const void* beta, const void* w")
miopenSetOpArgsActivForward = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_double, c_double, c_double, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t activFwdOp, const void* alpha, const void* beta, double activAlpha, double activBeta, double activGamma")
miopenSetOpArgsActivBackward = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_double, c_double, c_double, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t activBwdOp, const void* alpha, const void* beta, const void* y, const void* reserved, double activAlpha, double activBeta, double activGamma")
miopenSetOpArgsBatchNormInference = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_double, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t bnOp, const void* alpha, const void* beta, const void* bnScale, const void* bnBias, const void* estimatedMean, const void* estimatedVariance, double epsilon")
miopenSetOpArgsBatchNormForward = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_double, c_double, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t bnOp, const void* alpha, const void* beta, const void* bnScale, const void* bnBias, void* savedMean, void* savedInvVariance, void* runningMean, void* runningVariance, double expAvgFactor, double epsilon")
miopenSetOpArgsBatchNormBackward = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t bnOp, const void* alpha, const void* beta, const void* x, const void* bnScale, const void* bnBias, void* resultBnScaleDiff, void* resultBnBiasDiff, const void* savedMean, const void* savedInvVariance")
miopenSetOpArgsBiasForward = Function(miopenStatus_t, miopenOperatorArgs_t, miopenFusionOpDescriptor_t, c_void_p, c_void_p, c_void_p, parameters="miopenOperatorArgs_t args, miopenFusionOpDescriptor_t biasOp, const void* alpha, const void* beta, const void* bias")
miopenExecuteFusionPlan = Function(miopenStatus_t, miopenHandle_t, miopenFusionPlanDescriptor_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenOperatorArgs_t, parameters="miopenHandle_t handle, miopenFusionPlanDescriptor_t fusePlanDesc, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t outputDesc, void* output, miopenOperatorArgs_t args")
miopenConvolutionBiasActivationForward = Function(miopenStatus_t, miopenHandle_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenConvolutionDescriptor_t, miopenConvFwdAlgorithm_t, c_void_p, c_size_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenActivationDescriptor_t, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, const void* alpha1, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t wDesc, const void* w, miopenConvolutionDescriptor_t convDesc, miopenConvFwdAlgorithm_t algo, void* workspace, size_t workspaceSizeInBytes, const void* alpha2, miopenTensorDescriptor_t zDesc, const void* z, miopenTensorDescriptor_t biasDesc, const void* bias, miopenActivationDescriptor_t activationDesc, miopenTensorDescriptor_t yDesc, void* y")
miopenCreateRNNDescriptor = Function(miopenStatus_t, POINTER(miopenRNNDescriptor_t), parameters="miopenRNNDescriptor_t* rnnDesc")
miopenGetRNNDescriptor = Function(miopenStatus_t, miopenRNNDescriptor_t, POINTER(miopenRNNMode_t), POINTER(miopenRNNAlgo_t), POINTER(miopenRNNInputMode_t), POINTER(miopenRNNDirectionMode_t), POINTER(miopenRNNBiasMode_t), POINTER(c_int), POINTER(c_int), parameters="miopenRNNDescriptor_t rnnDesc, miopenRNNMode_t* rnnMode, miopenRNNAlgo_t* algoMode, miopenRNNInputMode_t* inputMode, miopenRNNDirectionMode_t* dirMode, miopenRNNBiasMode_t* biasMode, int* hiddenSize, int* layer")
miopenGetRNNDescriptor_V2 = Function(miopenStatus_t, miopenRNNDescriptor_t, POINTER(c_int), POINTER(c_int), POINTER(miopenDropoutDescriptor_t), POINTER(miopenRNNInputMode_t), POINTER(miopenRNNDirectionMode_t), POINTER(miopenRNNMode_t), POINTER(miopenRNNBiasMode_t), POINTER(miopenRNNAlgo_t), POINTER(miopenDataType_t), parameters="miopenRNNDescriptor_t rnnDesc, int* hiddenSize, int* layer, miopenDropoutDescriptor_t* dropoutDesc, miopenRNNInputMode_t* inputMode, miopenRNNDirectionMode_t* dirMode, miopenRNNMode_t* rnnMode, miopenRNNBiasMode_t* biasMode, miopenRNNAlgo_t* algoMode, miopenDataType_t* dataType")
miopenDestroyRNNDescriptor = Function(miopenStatus_t, miopenRNNDescriptor_t, parameters="miopenRNNDescriptor_t rnnDesc")
miopenSetRNNDescriptor = Function(miopenStatus_t, miopenRNNDescriptor_t, c_int, c_int, miopenRNNInputMode_t, miopenRNNDirectionMode_t, miopenRNNMode_t, miopenRNNBiasMode_t, miopenRNNAlgo_t, miopenDataType_t, parameters="miopenRNNDescriptor_t rnnDesc, int hsize, int nlayers, miopenRNNInputMode_t inMode, miopenRNNDirectionMode_t direction, miopenRNNMode_t rnnMode, miopenRNNBiasMode_t biasMode, miopenRNNAlgo_t algo, miopenDataType_t dataType")
miopenSetRNNDescriptor_V2 = Function(miopenStatus_t, miopenRNNDescriptor_t, c_int, c_int, miopenDropoutDescriptor_t, miopenRNNInputMode_t, miopenRNNDirectionMode_t, miopenRNNMode_t, miopenRNNBiasMode_t, miopenRNNAlgo_t, miopenDataType_t, parameters="miopenRNNDescriptor_t rnnDesc, int hsize, int nlayers, miopenDropoutDescriptor_t dropoutDesc, miopenRNNInputMode_t inMode, miopenRNNDirectionMode_t direction, miopenRNNMode_t rnnMode, miopenRNNBiasMode_t biasMode, miopenRNNAlgo_t algo, miopenDataType_t dataType")
miopenSetRNNDataSeqTensorDescriptor = Function(miopenStatus_t, miopenSeqTensorDescriptor_t, miopenDataType_t, miopenRNNBaseLayout_t, c_int, c_int, c_int, POINTER(c_int), c_void_p, parameters="miopenSeqTensorDescriptor_t seqTensorDesc, miopenDataType_t dataType, miopenRNNBaseLayout_t layout, int maxSequenceLen, int batchSize, int vectorSize, const int* sequenceLenArray, void* paddingMarker")
miopenGetRNNDataSeqTensorDescriptor = Function(miopenStatus_t, miopenSeqTensorDescriptor_t, POINTER(miopenDataType_t), POINTER(miopenRNNBaseLayout_t), POINTER(c_int), POINTER(c_int), POINTER(c_int), c_int, POINTER(c_int), c_void_p, parameters="miopenSeqTensorDescriptor_t seqTensorDesc, miopenDataType_t* dataType, miopenRNNBaseLayout_t* layout, int* maxSequenceLen, int* batchSize, int* vectorSize, int sequenceLenArrayLimit, int* sequenceLenArray, void* paddingMarker")
miopenGetRNNWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen, const miopenTensorDescriptor_t* xDesc, size_t* numBytes")
miopenGetRNNTrainingReserveSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen, const miopenTensorDescriptor_t* xDesc, size_t* numBytes")
miopenGetRNNTempSpaceSizes = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, miopenSeqTensorDescriptor_t, miopenRNNFWDMode_t, POINTER(c_size_t), POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, miopenSeqTensorDescriptor_t xDesc, miopenRNNFWDMode_t fwdMode, size_t* workSpaceSize, size_t* reserveSpaceSize")
miopenGetRNNParamsSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), miopenDataType_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, miopenTensorDescriptor_t xDesc, size_t* numBytes, miopenDataType_t dtype")
miopenGetRNNParamsDescriptor = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenDataType_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t wDesc, miopenDataType_t dtype")
miopenGetRNNInputTensorSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int seqLen, miopenTensorDescriptor_t* xDesc, size_t* numBytes")
miopenGetRNNHiddenTensorSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int seqLen, miopenTensorDescriptor_t* xDesc, size_t* numBytes")
miopenGetRNNLayerParamSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, c_int, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, int paramID, size_t* numBytes")
miopenGetRNNLayerBiasSize = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, c_int, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int layer, int biasID, size_t* numBytes")
miopenGetRNNLayerParam = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t wDesc, const void* w, int paramID, miopenTensorDescriptor_t paramDesc, void* layerParam")
miopenGetRNNLayerBias = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t wDesc, const void* w, int biasID, miopenTensorDescriptor_t biasDesc, void* layerBias")
miopenGetRNNLayerParamOffset = Function(miopenStatus_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, c_int, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, int paramID, miopenTensorDescriptor_t paramDesc, size_t* layerParamOffset")
miopenGetRNNLayerBiasOffset = Function(miopenStatus_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, c_int, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, int biasID, miopenTensorDescriptor_t biasDesc, size_t* layerBiasOffset")
miopenSetRNNLayerParam = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t wDesc, void* w, int paramID, miopenTensorDescriptor_t paramDesc, const void* layerParam")
miopenSetRNNLayerBias = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_int, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int layer, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t wDesc, void* w, int biasID, miopenTensorDescriptor_t biasDesc, const void* layerBias")
miopenSetRNNPaddingMode = Function(miopenStatus_t, miopenRNNDescriptor_t, miopenRNNPaddingMode_t, parameters="miopenRNNDescriptor_t rnnDesc, miopenRNNPaddingMode_t paddingMode")
miopenGetRNNPaddingMode = Function(miopenStatus_t, miopenRNNDescriptor_t, POINTER(miopenRNNPaddingMode_t), parameters="miopenRNNDescriptor_t rnnDesc, miopenRNNPaddingMode_t* paddingMode")
miopenRNNForward = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, miopenRNNFWDMode_t, miopenSeqTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenSeqTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, miopenRNNFWDMode_t fwdMode, miopenSeqTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t hDesc, const void* hx, void* hy, miopenTensorDescriptor_t cDesc, const void* cx, void* cy, miopenSeqTensorDescriptor_t yDesc, void* y, const void* w, size_t weightSpaceSize, void* workSpace, size_t workSpaceNumBytes, void* reserveSpace, size_t reserveSpaceNumBytes")
miopenRNNBackwardSeqData = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, miopenSeqTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, miopenSeqTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, miopenSeqTensorDescriptor_t yDesc, const void* y, const void* dy, miopenTensorDescriptor_t hDesc, const void* hx, const void* dhy, void* dhx, miopenTensorDescriptor_t cDesc, const void* cx, const void* dcy, void* dcx, miopenSeqTensorDescriptor_t xDesc, void* dx, const void* w, size_t weightSpaceSize, void* workSpace, size_t workSpaceNumBytes, void* reserveSpace, size_t reserveSpaceNumBytes")
miopenRNNBackwardWeightsSeqTensor = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, miopenSeqTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenSeqTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, miopenSeqTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t hDesc, const void* hx, miopenSeqTensorDescriptor_t yDesc, const void* y, void* dw, size_t weightSpaceSize, void* workSpace, size_t workSpaceNumBytes, const void* reserveSpace, size_t reserveSpaceNumBytes")
miopenRNNForwardTraining = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen, const miopenTensorDescriptor_t* xDesc, const void* x, miopenTensorDescriptor_t hxDesc, const void* hx, miopenTensorDescriptor_t cxDesc, const void* cx, miopenTensorDescriptor_t wDesc, const void* w, const miopenTensorDescriptor_t* yDesc, void* y, miopenTensorDescriptor_t hyDesc, void* hy, miopenTensorDescriptor_t cyDesc, void* cy, void* workSpace, size_t workSpaceNumBytes, void* reserveSpace, size_t reserveSpaceNumBytes")
miopenRNNBackwardData = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), c_void_p, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen, const miopenTensorDescriptor_t* yDesc, const void* y, const miopenTensorDescriptor_t* dyDesc, const void* dy, miopenTensorDescriptor_t dhyDesc, const void* dhy, miopenTensorDescriptor_t dcyDesc, const void* dcy, miopenTensorDescriptor_t wDesc, const void* w, miopenTensorDescriptor_t hxDesc, const void* hx, miopenTensorDescriptor_t cxDesc, const void* cx, const miopenTensorDescriptor_t* dxDesc, void* dx, miopenTensorDescriptor_t dhxDesc, void* dhx, miopenTensorDescriptor_t dcxDesc, void* dcx, void* workSpace, size_t workSpaceNumBytes, void* reserveSpace, size_t reserveSpaceNumBytes")
miopenRNNBackwardWeights = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen, const miopenTensorDescriptor_t* xDesc, const void* x, miopenTensorDescriptor_t hxDesc, const void* hx, const miopenTensorDescriptor_t* yDesc, const void* y, miopenTensorDescriptor_t dwDesc, void* dw, void* workSpace, size_t workSpaceNumBytes, const void* reserveSpace, size_t reserveSpaceNumBytes")
miopenRNNForwardInference = Function(miopenStatus_t, miopenHandle_t, miopenRNNDescriptor_t, c_int, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, POINTER(miopenTensorDescriptor_t), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen, const miopenTensorDescriptor_t* xDesc, const void* x, miopenTensorDescriptor_t hxDesc, const void* hx, miopenTensorDescriptor_t cxDesc, const void* cx, miopenTensorDescriptor_t wDesc, const void* w, const miopenTensorDescriptor_t* yDesc, void* y, miopenTensorDescriptor_t hyDesc, void* hy, miopenTensorDescriptor_t cyDesc, void* cy, void* workSpace, size_t workSpaceNumBytes")
miopenCreateCTCLossDescriptor = Function(miopenStatus_t, POINTER(miopenCTCLossDescriptor_t), parameters="miopenCTCLossDescriptor_t* ctcLossDesc")
miopenGetCTCLossDescriptor = Function(miopenStatus_t, miopenCTCLossDescriptor_t, POINTER(miopenDataType_t), POINTER(c_int), POINTER(c_bool), parameters="miopenCTCLossDescriptor_t ctcLossDesc, miopenDataType_t* dataType, int* blank_label_id, bool* apply_softmax_layer")
miopenDestroyCTCLossDescriptor = Function(miopenStatus_t, miopenCTCLossDescriptor_t, parameters="miopenCTCLossDescriptor_t ctcLossDesc")
miopenSetCTCLossDescriptor = Function(miopenStatus_t, miopenCTCLossDescriptor_t, miopenDataType_t, c_int, c_bool, parameters="miopenCTCLossDescriptor_t ctcLossDesc, miopenDataType_t dataType, int blank_label_id, bool apply_softmax_layer")
miopenGetCTCLossWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_int), POINTER(c_int), POINTER(c_int), miopenCTCLossAlgo_t, miopenCTCLossDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t probsDesc, miopenTensorDescriptor_t gradientsDesc, const int* labels, const int* labelLengths, const int* inputLengths, miopenCTCLossAlgo_t algo, miopenCTCLossDescriptor_t ctcLossDesc, size_t* workSpaceSize")
miopenCTCLoss = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, POINTER(c_int), POINTER(c_int), POINTER(c_int), c_void_p, miopenTensorDescriptor_t, c_void_p, miopenCTCLossAlgo_t, miopenCTCLossDescriptor_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenTensorDescriptor_t probsDesc, const void* probs, const int* labels, const int* labelLengths, const int* inputLengths, void* losses, miopenTensorDescriptor_t gradientsDesc, void* gradients, miopenCTCLossAlgo_t algo, miopenCTCLossDescriptor_t ctcLossDesc, void* workSpace, size_t workSpaceSize")
miopenCreateDropoutDescriptor = Function(miopenStatus_t, POINTER(miopenDropoutDescriptor_t), parameters="miopenDropoutDescriptor_t* dropoutDesc")
miopenDestroyDropoutDescriptor = Function(miopenStatus_t, miopenDropoutDescriptor_t, parameters="miopenDropoutDescriptor_t dropoutDesc")
miopenDropoutGetReserveSpaceSize = Function(miopenStatus_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenTensorDescriptor_t xDesc, size_t* reserveSpaceSizeInBytes")
miopenDropoutGetStatesSize = Function(miopenStatus_t, miopenHandle_t, POINTER(c_size_t), parameters="miopenHandle_t handle, size_t* stateSizeInBytes")
miopenGetDropoutDescriptor = Function(miopenStatus_t, miopenDropoutDescriptor_t, miopenHandle_t, POINTER(c_float), POINTER(c_void_p), POINTER(c_ulonglong), POINTER(c_bool), POINTER(c_bool), POINTER(miopenRNGType_t), parameters="miopenDropoutDescriptor_t dropoutDesc, miopenHandle_t handle, float* dropout, void** states, unsigned long long* seed, bool* use_mask, bool* state_evo, miopenRNGType_t* rng_mode")
miopenRestoreDropoutDescriptor = Function(miopenStatus_t, miopenDropoutDescriptor_t, miopenHandle_t, c_float, c_void_p, c_size_t, c_ulonglong, c_bool, c_bool, miopenRNGType_t, parameters="miopenDropoutDescriptor_t dropoutDesc, miopenHandle_t handle, float dropout, void* states, size_t stateSizeInBytes, unsigned long long seed, bool use_mask, bool state_evo, miopenRNGType_t rng_mode")
miopenSetDropoutDescriptor = Function(miopenStatus_t, miopenDropoutDescriptor_t, miopenHandle_t, c_float, c_void_p, c_size_t, c_ulonglong, c_bool, c_bool, miopenRNGType_t, parameters="miopenDropoutDescriptor_t dropoutDesc, miopenHandle_t handle, float dropout, void* states, size_t stateSizeInBytes, unsigned long long seed, bool use_mask, bool state_evo, miopenRNGType_t rng_mode")
miopenDropoutForward = Function(miopenStatus_t, miopenHandle_t, miopenDropoutDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenDropoutDescriptor_t dropoutDesc, miopenTensorDescriptor_t noise_shape, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, void* reserveSpace, size_t reserveSpaceSizeInBytes")
miopenDropoutBackward = Function(miopenStatus_t, miopenHandle_t, miopenDropoutDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenDropoutDescriptor_t dropoutDesc, miopenTensorDescriptor_t noise_shape, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t dxDesc, void* dx, void* reserveSpace, size_t reserveSpaceSizeInBytes")
miopenCreateReduceTensorDescriptor = Function(miopenStatus_t, POINTER(miopenReduceTensorDescriptor_t), parameters="miopenReduceTensorDescriptor_t* reduceTensorDesc")
miopenDestroyReduceTensorDescriptor = Function(miopenStatus_t, miopenReduceTensorDescriptor_t, parameters="miopenReduceTensorDescriptor_t reduceTensorDesc")
miopenSetReduceTensorDescriptor = Function(miopenStatus_t, miopenReduceTensorDescriptor_t, miopenReduceTensorOp_t, miopenDataType_t, miopenNanPropagation_t, miopenReduceTensorIndices_t, miopenIndicesType_t, parameters="miopenReduceTensorDescriptor_t reduceTensorDesc, miopenReduceTensorOp_t reduceTensorOp, miopenDataType_t reduceTensorCompType, miopenNanPropagation_t reduceTensorNanOpt, miopenReduceTensorIndices_t reduceTensorIndices, miopenIndicesType_t reduceTensorIndicesType")
miopenGetReduceTensorDescriptor = Function(miopenStatus_t, miopenReduceTensorDescriptor_t, POINTER(miopenReduceTensorOp_t), POINTER(miopenDataType_t), POINTER(miopenNanPropagation_t), POINTER(miopenReduceTensorIndices_t), POINTER(miopenIndicesType_t), parameters="miopenReduceTensorDescriptor_t reduceTensorDesc, miopenReduceTensorOp_t* reduceTensorOp, miopenDataType_t* reduceTensorCompType, miopenNanPropagation_t* reduceTensorNanOpt, miopenReduceTensorIndices_t* reduceTensorIndices, miopenIndicesType_t* reduceTensorIndicesType")
miopenGetReductionIndicesSize = Function(miopenStatus_t, miopenHandle_t, miopenReduceTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenReduceTensorDescriptor_t reduceTensorDesc, miopenTensorDescriptor_t aDesc, miopenTensorDescriptor_t cDesc, size_t* sizeInBytes")
miopenGetReductionWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenReduceTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenReduceTensorDescriptor_t reduceTensorDesc, miopenTensorDescriptor_t aDesc, miopenTensorDescriptor_t cDesc, size_t* sizeInBytes")
miopenReduceTensor = Function(miopenStatus_t, miopenHandle_t, miopenReduceTensorDescriptor_t, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenReduceTensorDescriptor_t reduceTensorDesc, void* indices, size_t indicesSizeInBytes, void* workspace, size_t workspaceSizeInBytes, const void* alpha, miopenTensorDescriptor_t aDesc, const void* A, const void* beta, miopenTensorDescriptor_t cDesc, void* C")
miopenCreateConvProblem = Function(miopenStatus_t, POINTER(miopenProblem_t), miopenConvolutionDescriptor_t, miopenProblemDirection_t, parameters="miopenProblem_t* problem, miopenConvolutionDescriptor_t operatorDesc, miopenProblemDirection_t direction")
miopenCreateMhaProblem = Function(miopenStatus_t, POINTER(miopenProblem_t), miopenMhaDescriptor_t, miopenProblemDirection_t, parameters="miopenProblem_t* problem, miopenMhaDescriptor_t operatorDesc, miopenProblemDirection_t direction")
miopenCreateMhaDescriptor = Function(miopenStatus_t, POINTER(miopenMhaDescriptor_t), parameters="miopenMhaDescriptor_t* mhaDesc")
miopenSetMhaDescriptor = Function(miopenStatus_t, miopenMhaDescriptor_t, c_float, parameters="miopenMhaDescriptor_t mhaDesc, float scale")
miopenGetMhaDescriptor = Function(miopenStatus_t, miopenMhaDescriptor_t, POINTER(c_float), parameters="miopenMhaDescriptor_t mhaDesc, float* scale")
miopenCreateSoftmaxDescriptor = Function(miopenStatus_t, POINTER(miopenSoftmaxDescriptor_t), parameters="miopenSoftmaxDescriptor_t* softmaxDesc")
miopenSetSoftmaxDescriptor = Function(miopenStatus_t, miopenSoftmaxDescriptor_t, c_float, c_float, miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t, parameters="miopenSoftmaxDescriptor_t softmaxDesc, float alpha, float beta, miopenSoftmaxAlgorithm_t algorithm, miopenSoftmaxMode_t mode")
miopenGetSoftmaxDescriptor = Function(miopenStatus_t, miopenSoftmaxDescriptor_t, POINTER(c_float), POINTER(c_float), POINTER(miopenSoftmaxAlgorithm_t), POINTER(miopenSoftmaxMode_t), parameters="miopenSoftmaxDescriptor_t softmaxDesc, float* alpha, float* beta, miopenSoftmaxAlgorithm_t* algorithm, miopenSoftmaxMode_t* mode")
miopenDestroyProblem = Function(miopenStatus_t, miopenProblem_t, parameters="miopenProblem_t problem")
miopenSetProblemTensorDescriptor = Function(miopenStatus_t, miopenProblem_t, miopenTensorArgumentId_t, miopenTensorDescriptor_t, parameters="miopenProblem_t problem, miopenTensorArgumentId_t id, miopenTensorDescriptor_t descriptor")
miopenCreateFindOptions = Function(miopenStatus_t, POINTER(miopenFindOptions_t), parameters="miopenFindOptions_t* options")
miopenDestroyFindOptions = Function(miopenStatus_t, miopenFindOptions_t, parameters="miopenFindOptions_t options")
miopenSetFindOptionTuning = Function(miopenStatus_t, miopenFindOptions_t, c_int, parameters="miopenFindOptions_t options, int value")
miopenSetFindOptionResultsOrder = Function(miopenStatus_t, miopenFindOptions_t, miopenFindResultsOrder_t, parameters="miopenFindOptions_t options, miopenFindResultsOrder_t value")
miopenSetFindOptionWorkspaceLimit = Function(miopenStatus_t, miopenFindOptions_t, c_size_t, parameters="miopenFindOptions_t options, size_t value")
miopenSetFindOptionPreallocatedWorkspace = Function(miopenStatus_t, miopenFindOptions_t, c_void_p, c_size_t, parameters="miopenFindOptions_t options, void* buffer, size_t size")
miopenSetFindOptionPreallocatedTensor = Function(miopenStatus_t, miopenFindOptions_t, miopenTensorArgumentId_t, c_void_p, parameters="miopenFindOptions_t options, miopenTensorArgumentId_t id, void* buffer")
miopenSetFindOptionAttachBinaries = Function(miopenStatus_t, miopenFindOptions_t, c_uint, parameters="miopenFindOptions_t options, unsigned attach")
miopenFindSolutions = Function(miopenStatus_t, miopenHandle_t, miopenProblem_t, miopenFindOptions_t, POINTER(miopenSolution_t), POINTER(c_size_t), c_size_t, parameters="miopenHandle_t handle, miopenProblem_t problem, miopenFindOptions_t options, miopenSolution_t* solutions, size_t* numSolutions, size_t maxSolutions")
miopenRunSolution = Function(miopenStatus_t, miopenHandle_t, miopenSolution_t, c_size_t, POINTER(miopenTensorArgument_t), c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenSolution_t solution, size_t nInputs, const miopenTensorArgument_t* tensors, void* workspace, size_t workspaceSize")
miopenDestroySolution = Function(miopenStatus_t, miopenSolution_t, parameters="miopenSolution_t solution")
miopenLoadSolution = Function(miopenStatus_t, POINTER(miopenSolution_t), c_char_p, c_size_t, parameters="miopenSolution_t* solution, const char* data, size_t size")
miopenSaveSolution = Function(miopenStatus_t, miopenSolution_t, c_char_p, parameters="miopenSolution_t solution, char* data")
miopenGetSolutionSize = Function(miopenStatus_t, miopenSolution_t, POINTER(c_size_t), parameters="miopenSolution_t solution, size_t* size")
miopenGetSolutionWorkspaceSize = Function(miopenStatus_t, miopenSolution_t, POINTER(c_size_t), parameters="miopenSolution_t solution, size_t* workspaceSize")
miopenGetSolutionTime = Function(miopenStatus_t, miopenSolution_t, POINTER(c_float), parameters="miopenSolution_t solution, float* time")
miopenGetSolutionSolverId = Function(miopenStatus_t, miopenSolution_t, POINTER(c_uint64), parameters="miopenSolution_t solution, uint64_t* solverId")
miopenGetSolverIdConvAlgorithm = Function(miopenStatus_t, c_uint64, POINTER(miopenConvAlgorithm_t), parameters="uint64_t solverId, miopenConvAlgorithm_t* result")
miopenCreateActivationProblem = Function(miopenStatus_t, POINTER(miopenProblem_t), miopenActivationDescriptor_t, miopenProblemDirection_t, parameters="miopenProblem_t* problem, miopenActivationDescriptor_t operatorDesc, miopenProblemDirection_t direction")
miopenCreateBatchnormProblem = Function(miopenStatus_t, POINTER(miopenProblem_t), miopenBatchNormMode_t, c_bool, miopenProblemDirection_t, parameters="miopenProblem_t* problem, miopenBatchNormMode_t mode, bool runningMeanVariance, miopenProblemDirection_t direction")
miopenFuseProblems = Function(miopenStatus_t, miopenProblem_t, miopenProblem_t, parameters="miopenProblem_t problem1, miopenProblem_t problem2")
miopenCreateBiasProblem = Function(miopenStatus_t, POINTER(miopenProblem_t), miopenProblemDirection_t, parameters="miopenProblem_t* problem, miopenProblemDirection_t direction")
miopenCreateSoftmaxProblem = Function(miopenStatus_t, POINTER(miopenProblem_t), miopenSoftmaxDescriptor_t, miopenProblemDirection_t, parameters="miopenProblem_t* problem, miopenSoftmaxDescriptor_t operatorDesc, miopenProblemDirection_t direction")
miopenGetReduceCalculationWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_int32, miopenReduceCalculationOp_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t xDesc, int32_t dim, miopenReduceCalculationOp_t reduceCalculationOp, miopenTensorDescriptor_t reduceDesc, size_t* sizeInBytes")
miopenReduceCalculationForward = Function(miopenStatus_t, miopenHandle_t, miopenReduceCalculationNanPropagation_t, c_void_p, c_size_t, miopenTensorDescriptor_t, c_void_p, c_int32, miopenReduceCalculationOp_t, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenReduceCalculationNanPropagation_t nanPropagation, void* workspace, size_t workspaceSizeInBytes, miopenTensorDescriptor_t xDesc, const void* x, int32_t dim, miopenReduceCalculationOp_t reduceCalculationOp, miopenTensorDescriptor_t reduceDesc, void* y")
miopenReduceExtremeForward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, c_int32, miopenReduceExtremeOp_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t xDesc, const void* x, int32_t dim, miopenReduceExtremeOp_t reduceExtremeOp, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t indiceDesc, void* indice")
miopenGroupNormForward = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint64, c_float, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenNormMode_t mode, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t biasDesc, const void* bias, uint64_t num_groups, float epsilon, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t meanDesc, void* mean, miopenTensorDescriptor_t rstdDesc, void* rstd")
miopenAddLayerNormForward = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_float, c_int32, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenNormMode_t mode, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t x2Desc, const void* x2, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t biasDesc, const void* bias, float epsilon, int32_t normalized_dim, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t meanDesc, void* mean, miopenTensorDescriptor_t rstdDesc, void* rstd")
miopenT5LayerNormForward = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_float, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenNormMode_t mode, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t weightDesc, const void* weight, float epsilon, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t rstdDesc, void* rstd")
miopenGetT5LayerNormBackwardWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenNormMode_t mode, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t weightDesc, miopenTensorDescriptor_t rstdDesc, miopenTensorDescriptor_t dxDesc, miopenTensorDescriptor_t dwDesc, size_t* sizeInBytes")
miopenT5LayerNormBackward = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, c_void_p, c_size_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenNormMode_t mode, void* workspace, size_t workspaceSizeInBytes, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t rstdDesc, const void* rstd, miopenTensorDescriptor_t dxDesc, void* dx, miopenTensorDescriptor_t dwDesc, void* dw")
miopenBackendCreateDescriptor = Function(miopenStatus_t, miopenBackendDescriptorType_t, POINTER(miopenBackendDescriptor_t), parameters="miopenBackendDescriptorType_t descriptorType, miopenBackendDescriptor_t* descriptor")
miopenBackendSetAttribute = Function(miopenStatus_t, miopenBackendDescriptor_t, miopenBackendAttributeName_t, miopenBackendAttributeType_t, c_int64, c_void_p, parameters="miopenBackendDescriptor_t descriptor, miopenBackendAttributeName_t attributeName, miopenBackendAttributeType_t attributeType, int64_t elementCount, void* arrayOfElements")
miopenBackendFinalize = Function(miopenStatus_t, miopenBackendDescriptor_t, parameters="miopenBackendDescriptor_t descriptor")
miopenBackendGetAttribute = Function(miopenStatus_t, miopenBackendDescriptor_t, miopenBackendAttributeName_t, miopenBackendAttributeType_t, c_int64, POINTER(c_int64), c_void_p, parameters="miopenBackendDescriptor_t descriptor, miopenBackendAttributeName_t attributeName, miopenBackendAttributeType_t attributeType, int64_t requestedElementCount, int64_t* elementCount, void* arrayOfElements")
miopenBackendExecute = Function(miopenStatus_t, miopenHandle_t, miopenBackendDescriptor_t, miopenBackendDescriptor_t, parameters="miopenHandle_t handle, miopenBackendDescriptor_t executionPlan, miopenBackendDescriptor_t variantPack")
miopenBackendDestroyDescriptor = Function(miopenStatus_t, miopenBackendDescriptor_t, parameters="miopenBackendDescriptor_t descriptor")
miopenBackendInitialize = Function(miopenStatus_t, miopenBackendDescriptor_t, miopenBackendDescriptorType_t, c_size_t, parameters="miopenBackendDescriptor_t descriptor, miopenBackendDescriptorType_t descriptorType, size_t sizeInBytes")
miopenFusedAdam = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint, c_float, c_float, c_float, c_float, c_float, c_bool, c_bool, c_bool, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t paramDesc, void* param, miopenTensorDescriptor_t gradDesc, const void* grad, miopenTensorDescriptor_t expAvgDesc, void* expAvg, miopenTensorDescriptor_t expAvgSqDesc, void* expAvgSq, miopenTensorDescriptor_t maxExpAvgSqDesc, void* maxExpAvgSq, miopenTensorDescriptor_t stateStepDesc, void* stateStep, unsigned int state_step, float lr, float beta1, float beta2, float weight_decay, float eps, bool amsgrad, bool maximize, bool adamw, miopenTensorDescriptor_t gradScaleDesc, const void* gradScale, miopenTensorDescriptor_t foundInfDesc, const void* foundInf")
miopenFusedAdamWithOutput = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint, c_float, c_float, c_float, c_float, c_float, c_bool, c_bool, c_bool, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t paramInDesc, void* paramIn, miopenTensorDescriptor_t paramOutDesc, void* paramOut, miopenTensorDescriptor_t paramOutFloat16Desc, void* paramOutFloat16, miopenTensorDescriptor_t gradInDesc, const void* gradIn, miopenTensorDescriptor_t expAvgInDesc, void* expAvgIn, miopenTensorDescriptor_t expAvgOutDesc, void* expAvgOut, miopenTensorDescriptor_t expAvgSqInDesc, void* expAvgSqIn, miopenTensorDescriptor_t expAvgSqOutDesc, void* expAvgSqOut, miopenTensorDescriptor_t maxExpAvgSqInDesc, void* maxExpAvgSqIn, miopenTensorDescriptor_t maxExpAvgSqOutDesc, void* maxExpAvgSqOut, miopenTensorDescriptor_t stateStepInDesc, void* stateStepIn, miopenTensorDescriptor_t stateStepOutDesc, void* stateStepOut, unsigned int state_step, float lr, float beta1, float beta2, float weight_decay, float eps, bool amsgrad, bool maximize, bool adamw, miopenTensorDescriptor_t gradScaleDesc, const void* gradScale, miopenTensorDescriptor_t foundInfDesc, const void* foundInf")
miopenTransformersAdamW = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint, c_float, c_float, c_float, c_float, c_float, c_bool, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t paramDesc, void* param, miopenTensorDescriptor_t gradDesc, const void* grad, miopenTensorDescriptor_t expAvgDesc, void* expAvg, miopenTensorDescriptor_t expAvgSqDesc, void* expAvgSq, miopenTensorDescriptor_t stateStepDesc, void* stateStep, unsigned int state_step, float lr, float beta1, float beta2, float weight_decay, float eps, bool correct_bias, miopenTensorDescriptor_t gradScaleDesc, const void* gradScale, miopenTensorDescriptor_t foundInfDesc, const void* foundInf")
miopenTransformersAdamWWithOutput = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint, c_float, c_float, c_float, c_float, c_float, c_float, c_bool, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t paramInDesc, void* paramIn, miopenTensorDescriptor_t paramOutDesc, void* paramOut, miopenTensorDescriptor_t paramOutFloat16Desc, void* paramOutFloat16, miopenTensorDescriptor_t gradInDesc, const void* gradIn, miopenTensorDescriptor_t expAvgInDesc, void* expAvgIn, miopenTensorDescriptor_t expAvgOutDesc, void* expAvgOut, miopenTensorDescriptor_t expAvgSqInDesc, void* expAvgSqIn, miopenTensorDescriptor_t expAvgSqOutDesc, void* expAvgSqOut, miopenTensorDescriptor_t stateStepInDesc, void* stateStepIn, miopenTensorDescriptor_t stateStepOutDesc, void* stateStepOut, unsigned int state_step, float lr, float beta1, float beta2, float weight_decay, float eps, float step_size, bool correct_bias, miopenTensorDescriptor_t gradScaleDesc, const void* gradScale, miopenTensorDescriptor_t foundInfDesc, const void* foundInf")
miopenGetGetitemWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, c_uint32, POINTER(miopenTensorDescriptor_t), POINTER(c_size_t), parameters="miopenHandle_t handle, uint32_t indexCount, const miopenTensorDescriptor_t* indexDescs, size_t* sizeInBytes")
miopenGetitemBackward = Function(miopenStatus_t, miopenHandle_t, c_void_p, c_size_t, miopenTensorDescriptor_t, c_void_p, c_uint32, POINTER(miopenTensorDescriptor_t), POINTER(c_void_p), miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_uint32, POINTER(c_int32), c_uint32, POINTER(c_int32), c_uint32, parameters="miopenHandle_t handle, void* workspace, size_t workspaceSizeInBytes, miopenTensorDescriptor_t dyDesc, const void* dy, uint32_t indexCount, const miopenTensorDescriptor_t* indexDescs, const void* const* indexs, miopenTensorDescriptor_t dxDesc, void* dx, miopenTensorDescriptor_t errorDesc, void* error, uint32_t dimCount, const int32_t* dims, uint32_t sliceCount, const int32_t* slices, uint32_t offset")
miopenRoPEForward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t cosDesc, const void* cos, miopenTensorDescriptor_t sinDesc, const void* sin, miopenTensorDescriptor_t yDesc, void* y")
miopenRoPEBackward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t cosDesc, const void* cos, miopenTensorDescriptor_t sinDesc, const void* sin, miopenTensorDescriptor_t dxDesc, void* dx")
miopenKthvalueForward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, POINTER(c_size_t), c_size_t, c_int32, c_bool, parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t outputDesc, void* output, miopenTensorDescriptor_t indicesDesc, size_t* indices, size_t k, int32_t dim, bool keepDim")
miopenGetPReLUBackwardWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, miopenTensorDescriptor_t weightDesc, size_t* sizeInBytes")
miopenPReLUBackward = Function(miopenStatus_t, miopenHandle_t, c_void_p, c_size_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, void* workspace, size_t workspaceSizeInBytes, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t doutputDesc, const void* doutput, miopenTensorDescriptor_t dinputDesc, void* dinput, miopenTensorDescriptor_t dweightDesc, void* dweight")
miopenGetSoftMarginLossForwardWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenLossReductionMode_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, miopenTensorDescriptor_t targetDesc, miopenTensorDescriptor_t outputDesc, miopenLossReductionMode_t reduction, size_t* sizeInBytes")
miopenSoftMarginLossForward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenLossReductionMode_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t targetDesc, const void* target, miopenTensorDescriptor_t outputDesc, void* output, miopenLossReductionMode_t reduction, void* workspace, size_t workspaceSizeInBytes")
miopenSoftMarginLossBackward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenLossReductionMode_t, parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t targetDesc, const void* target, miopenTensorDescriptor_t doutputDesc, const void* doutput, miopenTensorDescriptor_t dinputDesc, void* dinput, miopenLossReductionMode_t reduction")
miopenGetMultiMarginLossForwardWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_long, c_float, miopenLossReductionMode_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, miopenTensorDescriptor_t targetDesc, miopenTensorDescriptor_t weightDesc, miopenTensorDescriptor_t outputDesc, long p, float margin, miopenLossReductionMode_t reduction, size_t* sizeInBytes")
miopenMultiMarginLossForward = Function(miopenStatus_t, miopenHandle_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_long, c_float, miopenLossReductionMode_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t targetDesc, const void* target, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t outputDesc, void* output, long p, float margin, miopenLossReductionMode_t reduction, void* workspace, size_t workspaceSizeInBytes")
miopenGetLayerNormBackwardWorkspaceSize = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_int32, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, POINTER(c_size_t), parameters="miopenHandle_t handle, miopenNormMode_t mode, miopenTensorDescriptor_t dyDesc, miopenTensorDescriptor_t xDesc, miopenTensorDescriptor_t weightDesc, miopenTensorDescriptor_t meanDesc, miopenTensorDescriptor_t rstdDesc, int32_t normalized_dim, miopenTensorDescriptor_t dxDesc, miopenTensorDescriptor_t dwDesc, miopenTensorDescriptor_t dbDesc, size_t* sizeInBytes")
miopenLayerNormBackward = Function(miopenStatus_t, miopenHandle_t, miopenNormMode_t, c_void_p, c_size_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, c_int32, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, parameters="miopenHandle_t handle, miopenNormMode_t mode, void* workspace, size_t workspaceSizeInBytes, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t weightDesc, const void* weight, miopenTensorDescriptor_t meanDesc, const void* mean, miopenTensorDescriptor_t rstdDesc, const void* rstd, int32_t normalized_dim, miopenTensorDescriptor_t dxDesc, void* dx, miopenTensorDescriptor_t dwDesc, void* dw, miopenTensorDescriptor_t dbDesc, void* db")
miopenBatchNormForwardTrainingActivation = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_double, c_void_p, c_void_p, c_double, c_void_p, c_void_p, miopenActivationDescriptor_t, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, void* alpha, void* beta, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t scaleDesc, miopenTensorDescriptor_t biasVarDesc, miopenTensorDescriptor_t savedMeanDesc, miopenTensorDescriptor_t savedVarDesc, void* bnScale, void* bnBias, double expAvgFactor, void* resultRunningMean, void* resultRunningVariance, double epsilon, void* resultSaveMean, void* resultSaveInvVariance, miopenActivationDescriptor_t activDesc")
miopenBatchNormForwardInferenceActivation = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_double, miopenActivationDescriptor_t, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, void* alpha, void* beta, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t yDesc, void* y, miopenTensorDescriptor_t scaleDesc, miopenTensorDescriptor_t biasDesc, miopenTensorDescriptor_t estMeanDesc, miopenTensorDescriptor_t estVarianceDesc, void* bnScale, void* bnBias, void* estimatedMean, void* estimatedVariance, double epsilon, miopenActivationDescriptor_t activDesc")
miopenBatchNormBackwardActivation = Function(miopenStatus_t, miopenHandle_t, miopenBatchNormMode_t, c_void_p, c_void_p, c_void_p, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t, c_void_p, c_void_p, c_void_p, c_void_p, c_double, c_void_p, c_void_p, miopenActivationDescriptor_t, parameters="miopenHandle_t handle, miopenBatchNormMode_t bn_mode, const void* alphaDataDiff, const void* betaDataDiff, const void* alphaParamDiff, const void* betaParamDiff, miopenTensorDescriptor_t xDesc, const void* x, miopenTensorDescriptor_t dyDesc, const void* dy, miopenTensorDescriptor_t dxDesc, void* dx, miopenTensorDescriptor_t scaleDesc, miopenTensorDescriptor_t biasDesc, miopenTensorDescriptor_t savedMeanDesc, miopenTensorDescriptor_t savedVarianceDesc, const void* bnScale, const void* bnBias, void* resultBnScaleDiff, void* resultBnBiasDiff, double epsilon, const void* savedMean, const void* savedInvVariance, miopenActivationDescriptor_t activDesc")
miopenExecuteFusionPlan_v2 = Function(miopenStatus_t, miopenHandle_t, miopenFusionPlanDescriptor_t, miopenTensorDescriptor_t, c_void_p, miopenTensorDescriptor_t, c_void_p, miopenOperatorArgs_t, c_void_p, c_size_t, parameters="miopenHandle_t handle, miopenFusionPlanDescriptor_t fusePlanDesc, miopenTensorDescriptor_t inputDesc, const void* input, miopenTensorDescriptor_t outputDesc, void* output, miopenOperatorArgs_t args, void* workspace, size_t workspaceSize")
miopenSetTuningPolicy = Function(miopenStatus_t, miopenHandle_t, miopenTuningPolicy_t, parameters="miopenHandle_t handle, miopenTuningPolicy_t newValue")
miopenGetTuningPolicy = Function(miopenStatus_t, miopenHandle_t, POINTER(miopenTuningPolicy_t), parameters="miopenHandle_t handle, miopenTuningPolicy_t* value")
