func.func @main(%0: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %1 = stablehlo.sine %0 : tensor<4x3xf32>
  %2 = stablehlo.cosine %1 : tensor<4x3xf32>
  %3 = stablehlo.negate %2 : tensor<4x3xf32>
  %4 = stablehlo.abs %3 : tensor<4x3xf32>
  %5 = stablehlo.sine %4 : tensor<4x3xf32>
  %6 = stablehlo.tanh %5 : tensor<4x3xf32>
  %7 = stablehlo.cosine %6 : tensor<4x3xf32>
  %8 = stablehlo.negate %7 : tensor<4x3xf32>
  %9 = stablehlo.abs %8 : tensor<4x3xf32>
  %10 = stablehlo.sine %9 : tensor<4x3xf32>
  %11 = stablehlo.cosine %10 : tensor<4x3xf32>
  %12 = stablehlo.negate %11 : tensor<4x3xf32>
  %13 = stablehlo.abs %12 : tensor<4x3xf32>
  return %13 : tensor<4x3xf32>
}
