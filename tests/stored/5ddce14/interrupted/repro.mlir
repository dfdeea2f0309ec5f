module {
  func.func @main(%arg0: tensor<4x3xf32>) -> tensor<4x3xf32> {
    %0 = stablehlo.sine %arg0 : tensor<4x3xf32>
    %1 = stablehlo.cosine %0 : tensor<4x3xf32>
    %2 = stablehlo.negate %1 : tensor<4x3xf32>
    %3 = stablehlo.abs %2 : tensor<4x3xf32>
    %4 = stablehlo.sine %3 : tensor<4x3xf32>
    %5 = stablehlo.tanh %4 : tensor<4x3xf32>
    %6 = stablehlo.cosine %5 : tensor<4x3xf32>
    %7 = stablehlo.negate %6 : tensor<4x3xf32>
    return %7 : tensor<4x3xf32>
  }
}
