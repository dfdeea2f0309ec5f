module @jit_nanmean attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x8xf32>) -> (tensor<8xf32> {jax.result_info = "result"}) {
    %0 = call @nansum(%arg0) : (tensor<2x8xf32>) -> tensor<8xf32>
    %1 = stablehlo.compare NE, %arg0, %arg0, FLOAT : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xi1>
    %2 = stablehlo.not %1 : tensor<2x8xi1>
    %3 = stablehlo.convert %2 : (tensor<2x8xi1>) -> tensor<2x8xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %4 = stablehlo.reduce(%3 init: %c) applies stablehlo.add across dimensions = [0] : (tensor<2x8xi32>, tensor<i32>) -> tensor<8xi32>
    %5 = stablehlo.convert %4 : (tensor<8xi32>) -> tensor<8xf32>
    %6 = stablehlo.divide %0, %5 : tensor<8xf32>
    return %6 : tensor<8xf32>
  }
  func.func private @nansum(%arg0: tensor<2x8xf32>) -> tensor<8xf32> {
    %0 = stablehlo.compare NE, %arg0, %arg0, FLOAT : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xi1>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = call @_where(%0, %cst, %arg0) : (tensor<2x8xi1>, tensor<f32>, tensor<2x8xf32>) -> tensor<8x2xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<8x2xf32>, tensor<f32>) -> tensor<8xf32>
    return %2 : tensor<8xf32>
  }
  func.func private @_where(%arg0: tensor<2x8xi1>, %arg1: tensor<f32>, %arg2: tensor<2x8xf32>) -> tensor<8x2xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<2xf32>
    %1 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x8xi1>) -> tensor<8x2xi1>
    %2 = stablehlo.transpose %arg2, dims = [1, 0] : (tensor<2x8xf32>) -> tensor<8x2xf32>
    %3 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<2xf32>) -> tensor<8x2xf32>
    %4 = stablehlo.select %1, %3, %2 : tensor<8x2xi1>, tensor<8x2xf32>
    return %4 : tensor<8x2xf32>
  }
}
