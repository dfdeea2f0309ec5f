module  {
func.func @main(%x: tensor<4x3xf32>) -> (tensor<4x3xf32>) {
%0 = stablehlo.sine %x : tensor<4x3xf32>
    %1 = stablehlo.tanh %0 : tensor<4x3xf32>
    %2 = stablehlo.cosine %1 : tensor<4x3xf32>
    return %2 : tensor<4x3xf32>
}
}
