module {
  func.func @main(%arg0: tensor<1x1xf32>) -> tensor<1x1xf32> {
    %0 = stablehlo.tanh %arg0 : tensor<1x1xf32>
    return %0 : tensor<1x1xf32>
  }
}
