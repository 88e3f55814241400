# A learned 3×3 convolution with stride 2, and no activation.
kind: strided_conv
overlap: 1
