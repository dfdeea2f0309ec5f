func.func @main(%y: tensor<4xf32>) -> tensor<4xf32> {
  %base = stablehlo.constant dense<-1.75> : tensor<4xf32>
  %0 = stablehlo.power %base, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}
