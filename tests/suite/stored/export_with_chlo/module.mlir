module @tracewright attributes {} {
  func.func public @main(%0: tensor<20xf32>, %1: tensor<20xf32>) -> (tensor<20xf32>, tensor<20xf32>) {
    %3 = "stablehlo.multiply"(%0, %1) : (tensor<20xf32>, tensor<20xf32>) -> (tensor<20xf32>) loc(#at0)
    %4 = "chlo.erf"(%3) : (tensor<20xf32>) -> (tensor<20xf32>) loc(#at1)
    %5 = "chlo.asin"(%0) : (tensor<20xf32>) -> (tensor<20xf32>) loc(#at2)
    "func.return"(%4, %5) : (tensor<20xf32>, tensor<20xf32>) -> ()
  }
}
#at0 = loc("old.rs":4:35)
#at1 = loc("old.rs":4:49)
#at2 = loc("old.rs":4:58)
