func.func @main(%0: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %1 = stablehlo.sine %0 : tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}
