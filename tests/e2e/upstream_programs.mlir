// generic with transposed, broadcast, strided and divided maps
func.func @main(%a: tensor<7x5xf32>, %b: tensor<7xf32>, %c: tensor<12x4xf32>, %d: tensor<5x5xf32>) -> tensor<5x7xf32> {
  %e = tensor.empty() : tensor<5x7xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (2 * i + 1, j floordiv 2)>, affine_map<(i, j) -> (i, i)>, affine_map<(i, j) -> (i + j, 3)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%a, %b, %c, %d, %c : tensor<7x5xf32>, tensor<7xf32>, tensor<12x4xf32>, tensor<5x5xf32>, tensor<12x4xf32>) outs(%e : tensor<5x7xf32>) {
  ^bb0(%p: f32, %q: f32, %r: f32, %s: f32, %t: f32, %o: f32):
    %1 = math.fma %p, %q, %r : f32
    %2 = arith.subf %1, %s : f32
    %3 = arith.mulf %2, %t : f32
    linalg.yield %3 : f32
  } -> tensor<5x7xf32>
  return %0 : tensor<5x7xf32>
}
// -----
// softmax with an unused argmax and kept dimensions
func.func @main(%x: tensor<?x40xf32>) -> tensor<?x40xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %low = arith.constant 0xFF800000 : f32
  %none = arith.constant 0 : i64
  %n = tensor.dim %x, %c0 : tensor<?x40xf32>
  %e = tensor.empty(%n) : tensor<?x1xf32>
  %ei = tensor.empty(%n) : tensor<?x1xi64>
  %lows = linalg.fill ins(%low : f32) outs(%e : tensor<?x1xf32>) -> tensor<?x1xf32>
  %nones = linalg.fill ins(%none : i64) outs(%ei : tensor<?x1xi64>) -> tensor<?x1xi64>
  %max:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, 0)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x40xf32>) outs(%lows, %nones : tensor<?x1xf32>, tensor<?x1xi64>) {
  ^bb0(%v: f32, %m: f32, %at: i64):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i64
    %1 = arith.maximumf %v, %m : f32
    %2 = arith.cmpf ogt, %v, %m : f32
    %3 = arith.select %2, %k, %at : i64
    linalg.yield %1, %3 : f32, i64
  } -> (tensor<?x1xf32>, tensor<?x1xi64>)
  %exp = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x, %max#0 : tensor<?x40xf32>, tensor<?x1xf32>) outs(%x : tensor<?x40xf32>) {
  ^bb0(%v: f32, %m: f32, %o: f32):
    %1 = arith.subf %v, %m : f32
    %2 = math.exp %1 : f32
    linalg.yield %2 : f32
  } -> tensor<?x40xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%e : tensor<?x1xf32>) -> tensor<?x1xf32>
  %sum = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>], iterator_types = ["parallel", "reduction"]}
      ins(%exp : tensor<?x40xf32>) outs(%zeros : tensor<?x1xf32>) {
  ^bb0(%v: f32, %s: f32):
    %1 = arith.addf %v, %s : f32
    linalg.yield %1 : f32
  } -> tensor<?x1xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%sum : tensor<?x1xf32>) outs(%exp : tensor<?x40xf32>) {
  ^bb0(%s: f32, %v: f32):
    %1 = arith.divf %v, %s : f32
    linalg.yield %1 : f32
  } -> tensor<?x40xf32>
  return %y : tensor<?x40xf32>
}
// -----
// argmax
func.func @main(%x: tensor<6x40xi8>) -> (tensor<6xi8>, tensor<6xi64>) {
  %lows = arith.constant dense<-128> : tensor<6xi8>
  %nones = arith.constant dense<0> : tensor<6xi64>
  %max:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<6x40xi8>) outs(%lows, %nones : tensor<6xi8>, tensor<6xi64>) {
  ^bb0(%v: i8, %m: i8, %at: i64):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i64
    %1 = arith.maxsi %v, %m : i8
    %2 = arith.cmpi sgt, %v, %m : i8
    %3 = arith.select %2, %k, %at : i64
    linalg.yield %1, %3 : i8, i64
  } -> (tensor<6xi8>, tensor<6xi64>)
  return %max#0, %max#1 : tensor<6xi8>, tensor<6xi64>
}
// -----
// a recurrence, and an output that iterations share
func.func @main(%x: tensor<4x9xf32>, %start: tensor<4xf32>, %wide: tensor<12xf32>) -> (tensor<4xf32>, tensor<12xf32>) {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x9xf32>) outs(%start : tensor<4xf32>) {
  ^bb0(%v: f32, %h: f32):
    %1 = math.tanh %h : f32
    %2 = arith.subf %v, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<4xf32>
  %3 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<4x9xf32>) outs(%wide : tensor<12xf32>) {
  ^bb0(%v: f32, %s: f32):
    %4 = arith.addf %v, %s : f32
    linalg.yield %4 : f32
  } -> tensor<12xf32>
  return %0, %3 : tensor<4xf32>, tensor<12xf32>
}
// -----
// reductions that start from a value
func.func @main(%x: tensor<3x5x9xi32>, %start: tensor<5xi32>, %f: tensor<3x9xf32>) -> (tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<3xf32>, tensor<3xf32>) {
  %sevens = arith.constant dense<7> : tensor<5xi32>
  %half = arith.constant dense<0.5> : tensor<3xf32>
  %0 = linalg.reduce { arith.addi } ins(%x : tensor<3x5x9xi32>) outs(%sevens : tensor<5xi32>) dimensions = [0, 2]
  %1 = linalg.reduce { arith.minui } ins(%x : tensor<3x5x9xi32>) outs(%start : tensor<5xi32>) dimensions = [0, 2]
  %2 = linalg.reduce { arith.xori } ins(%x : tensor<3x5x9xi32>) outs(%sevens : tensor<5xi32>) dimensions = [0, 2]
  %3 = linalg.reduce { arith.maxnumf } ins(%f : tensor<3x9xf32>) outs(%half : tensor<3xf32>) dimensions = [1]
  %4 = linalg.reduce { arith.mulf } ins(%f : tensor<3x9xf32>) outs(%half : tensor<3xf32>) dimensions = [1]
  return %0, %1, %2, %3, %4 : tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<3xf32>, tensor<3xf32>
}
// -----
// embedding, gather along an axis, flip, and a guarded read
func.func @main(%table: tensor<8x6xf32>, %ids: tensor<?x3xi32>, %x: tensor<?x8x6xf32>) -> (tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %seven = arith.constant 7 : i32
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %ids, %c0 : tensor<?x3xi32>
  %m = tensor.dim %x, %c0 : tensor<?x8x6xf32>
  %same = arith.cmpi eq, %n, %m : index
  cf.assert %same, "the batches differ"
  %e = tensor.empty(%n) : tensor<?x3x6xf32>
  %y:4 = linalg.generic {indexing_maps = [affine_map<(b, i, j) -> (b, i)>, affine_map<(b, i, j) -> (b, i, j)>, affine_map<(b, i, j) -> (b, i, j)>, affine_map<(b, i, j) -> (b, i, j)>, affine_map<(b, i, j) -> (b, i, j)>], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%ids : tensor<?x3xi32>) outs(%e, %e, %e, %e : tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>) {
  ^bb0(%id: i32, %o0: f32, %o1: f32, %o2: f32, %o3: f32):
    %b = linalg.index 0 : index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %small = arith.andi %id, %seven : i32
    %row = arith.index_cast %small : i32 to index
    %0 = tensor.extract %table[%row, %j] : tensor<8x6xf32>
    %1 = tensor.extract %x[%b, %row, %j] : tensor<?x8x6xf32>
    %back = arith.subi %c5, %j : index
    %2 = tensor.extract %x[%b, %i, %back] : tensor<?x8x6xf32>
    %inside = arith.cmpi sgt, %j, %c0 : index
    %3 = scf.if %inside -> f32 {
      %before = arith.subi %j, %c1 : index
      %4 = tensor.extract %table[%i, %before] : tensor<8x6xf32>
      scf.yield %4 : f32
    } else {
      scf.yield %zero : f32
    }
    linalg.yield %0, %1, %2, %3 : f32, f32, f32, f32
  } -> (tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>)
  return %y#0, %y#1, %y#2, %y#3 : tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>, tensor<?x3x6xf32>
}
// -----
// a loop inside a body
func.func @main(%x: tensor<3x7xf32>) -> tensor<3x7xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %own = tensor.extract %x[%i, %j] : tensor<3x7xf32>
    %total = scf.for %k = %c0 to %j step %c1 iter_args(%s = %own) -> f32 {
      %v = tensor.extract %x[%i, %k] : tensor<3x7xf32>
      %t = arith.addf %s, %v : f32
      scf.yield %t : f32
    }
    tensor.yield %total : f32
  } : tensor<3x7xf32>
  return %0 : tensor<3x7xf32>
}
// -----
// named products
func.func @main(%a: tensor<?x?xf32>, %b: tensor<9x?xf32>, %c: tensor<?x9xf32>, %p: tensor<2x3x4x5xf32>, %q: tensor<6x3x7x5xf32>, %r: tensor<2x6x4x7xf32>, %u: tensor<4x8xi8>, %v: tensor<8x3xi8>, %w: tensor<4x3xi32>) -> (tensor<?x9xf32>, tensor<2x6x4x7xf32>, tensor<4x3xi32>, tensor<4x3xi32>) {
  %zp = arith.constant 3 : i32
  %0 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<?x?xf32>, tensor<9x?xf32>) outs(%c : tensor<?x9xf32>) -> tensor<?x9xf32>
  %1 = linalg.mmt4d ins(%p, %q : tensor<2x3x4x5xf32>, tensor<6x3x7x5xf32>) outs(%r : tensor<2x6x4x7xf32>) -> tensor<2x6x4x7xf32>
  %2 = linalg.quantized_matmul ins(%u, %v, %zp, %zp : tensor<4x8xi8>, tensor<8x3xi8>, i32, i32) outs(%w : tensor<4x3xi32>) -> tensor<4x3xi32>
  %3 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%u, %v : tensor<4x8xi8>, tensor<8x3xi8>) outs(%w : tensor<4x3xi32>) -> tensor<4x3xi32>
  return %0, %1, %2, %3 : tensor<?x9xf32>, tensor<2x6x4x7xf32>, tensor<4x3xi32>, tensor<4x3xi32>
}
// -----
// named convolutions and poolings
func.func @main(%x: tensor<2x9x10x4xf32>, %f: tensor<6x3x2x4xf32>, %y: tensor<2x5x10x6xf32>, %d: tensor<3x3x4x2xf32>, %z: tensor<2x7x8x4x2xf32>, %g: tensor<1x2x3x6x6xi8>, %h: tensor<2x4x3x3x3xi8>, %s: tensor<1x2x4x2x2xi32>) -> (tensor<2x5x10x6xf32>, tensor<2x7x8x4x2xf32>, tensor<1x2x4x2x2xi32>, tensor<2x4x5x4xf32>) {
  %zero = arith.constant 0.0 : f32
  %zp = arith.constant -5 : i32
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%a: index, %b: index, %c: index, %e: index):
    tensor.yield %zero : f32
  } : tensor<2x9x10x4xf32> to tensor<2x11x12x4xf32>
  %0 = linalg.conv_2d_nhwc_fhwc {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%padded, %f : tensor<2x11x12x4xf32>, tensor<6x3x2x4xf32>) outs(%y : tensor<2x5x10x6xf32>) -> tensor<2x5x10x6xf32>
  %1 = linalg.depthwise_conv_2d_nhwc_hwcm ins(%x, %d : tensor<2x9x10x4xf32>, tensor<3x3x4x2xf32>) outs(%z : tensor<2x7x8x4x2xf32>) -> tensor<2x7x8x4x2xf32>
  %2 = linalg.conv_2d_ngchw_gfchw_q {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%g, %h, %zp, %zp : tensor<1x2x3x6x6xi8>, tensor<2x4x3x3x3xi8>, i32, i32) outs(%s : tensor<1x2x4x2x2xi32>) -> tensor<1x2x4x2x2xi32>
  %window = tensor.empty() : tensor<3x3xf32>
  %lows = arith.constant dense<0xFF800000> : tensor<2x4x5x4xf32>
  %3 = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%padded, %window : tensor<2x11x12x4xf32>, tensor<3x3xf32>) outs(%lows : tensor<2x4x5x4xf32>) -> tensor<2x4x5x4xf32>
  return %0, %1, %2, %3 : tensor<2x5x10x6xf32>, tensor<2x7x8x4x2xf32>, tensor<1x2x4x2x2xi32>, tensor<2x4x5x4xf32>
}
// -----
// slices, reshapes and scalars
func.func @main(%x: tensor<?x12xf32>, %y: tensor<2x3xf32>, %i: tensor<i32>) -> (tensor<?x12xf32>, tensor<?xf32>, tensor<?x4xf32>, tensor<2xf32>, tensor<4x6xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %three = arith.constant 3 : i32
  %n = tensor.dim %x, %c0 : tensor<?x12xf32>
  %raw = tensor.extract %i[] : tensor<i32>
  %small = arith.remui %raw, %three : i32
  %at = arith.index_cast %small : i32 to index
  %0 = tensor.insert_slice %y into %x[1, %at] [2, 3] [2, 3] : tensor<2x3xf32> into tensor<?x12xf32>
  %fewer = arith.subi %n, %c1 : index
  %1 = tensor.extract_slice %0[1, %at] [%fewer, 1] [1, 1] : tensor<?x12xf32> to tensor<?xf32>
  %2 = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 3, 4] : tensor<?x12xf32> into tensor<?x3x4xf32>
  %3 = tensor.collapse_shape %2 [[0, 1], [2]] : tensor<?x3x4xf32> into tensor<?x4xf32>
  %one = tensor.extract %x[%at, %c1] : tensor<?x12xf32>
  %count = arith.index_cast %n : index to i32
  %real = arith.sitofp %count : i32 to f32
  %4 = tensor.from_elements %one, %real : tensor<2xf32>
  %5 = tensor.insert %one into %y[%c1, %at] : tensor<2x3xf32>
  %6 = tensor.concat dim(0) %y, %5 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %7 = tensor.pad %6 low[0, 2] high[0, 1] {
  ^bb0(%r: index, %c: index):
    %v = tensor.extract %x[%r, %c] : tensor<?x12xf32>
    tensor.yield %v : f32
  } : tensor<4x3xf32> to tensor<4x6xf32>
  return %0, %1, %3, %4, %7 : tensor<?x12xf32>, tensor<?xf32>, tensor<?x4xf32>, tensor<2xf32>, tensor<4x6xf32>
}
// -----
// integers of each sign, and of one bit
func.func @main(%a: tensor<64xi8>, %b: tensor<64xi8>) -> (tensor<64xi8>, tensor<64xi8>, tensor<64xi8>, tensor<64xi8>, tensor<64xi1>, tensor<64xi32>, tensor<64xf32>, tensor<64xi8>) {
  %odd = arith.constant dense<5> : tensor<64xi8>
  %not_two = arith.constant dense<-3> : tensor<64xi8>
  %some = arith.ori %b, %odd : tensor<64xi8>
  %d = arith.andi %some, %not_two : tensor<64xi8>
  %0 = arith.floordivsi %a, %d : tensor<64xi8>
  %1 = arith.ceildivsi %a, %d : tensor<64xi8>
  %2 = arith.ceildivui %a, %d : tensor<64xi8>
  %3 = arith.maxui %a, %b : tensor<64xi8>
  %p = arith.trunci %a : tensor<64xi8> to tensor<64xi1>
  %q = arith.cmpi ult, %a, %b : tensor<64xi8>
  %sum = arith.addi %p, %q : tensor<64xi1>
  %4 = arith.cmpi slt, %sum, %p : tensor<64xi1>
  %5 = arith.extsi %sum : tensor<64xi1> to tensor<64xi32>
  %6 = arith.uitofp %a : tensor<64xi8> to tensor<64xf32>
  %7 = math.cttz %a : tensor<64xi8>
  return %0, %1, %2, %3, %4, %5, %6, %7 : tensor<64xi8>, tensor<64xi8>, tensor<64xi8>, tensor<64xi8>, tensor<64xi1>, tensor<64xi32>, tensor<64xf32>, tensor<64xi8>
}
// -----
// floats that are not numbers
func.func @main(%a: tensor<64xf32>, %b: tensor<64xf32>) -> (tensor<64xi1>, tensor<64xi1>, tensor<64xi1>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>) {
  %x = math.log2 %a : tensor<64xf32>
  %y = math.log10 %b : tensor<64xf32>
  %0 = arith.cmpf ugt, %x, %y : tensor<64xf32>
  %1 = arith.cmpf one, %x, %y : tensor<64xf32>
  %2 = arith.cmpf uno, %x, %y : tensor<64xf32>
  %3 = arith.minnumf %x, %y : tensor<64xf32>
  %4 = math.copysign %a, %b : tensor<64xf32>
  %5 = math.trunc %a : tensor<64xf32>
  %6 = math.exp2 %a : tensor<64xf32>
  return %0, %1, %2, %3, %4, %5, %6 : tensor<64xi1>, tensor<64xi1>, tensor<64xi1>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>
}
// -----
// a call, a branch and a loop
func.func private @half(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%v: f32, %o: f32) {
    %two = arith.constant 2.0 : f32
    %1 = arith.divf %v, %two : f32
    linalg.yield %1 : f32
  }
  return %0 : tensor<?xf32>
}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %small = arith.constant 0.01 : f32
  %0:2 = scf.while (%now = %x) : (tensor<?xf32>) -> (tensor<?xf32>, f32) {
    %first = tensor.extract %now[%c0] : tensor<?xf32>
    %size = math.absf %first : f32
    %large = arith.cmpf ogt, %size, %small : f32
    scf.condition(%large) %now, %first : tensor<?xf32>, f32
  } do {
  ^bb0(%now: tensor<?xf32>, %first: f32):
    %positive = arith.cmpf ogt, %first, %small : f32
    %next = scf.if %positive -> tensor<?xf32> {
      %1 = linalg.negf ins(%now : tensor<?xf32>) outs(%now : tensor<?xf32>) -> tensor<?xf32>
      scf.yield %1 : tensor<?xf32>
    } else {
      scf.yield %now : tensor<?xf32>
    }
    %2 = func.call @half(%next) : (tensor<?xf32>) -> tensor<?xf32>
    scf.yield %2 : tensor<?xf32>
  }
  return %0#0 : tensor<?xf32>
}
// -----
// a resource
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = arith.constant dense_resource<w> : tensor<2xf32>
  %0 = arith.mulf %x, %w : tensor<2xf32>
  return %0 : tensor<2xf32>
}
{-# dialect_resources: { builtin: { w: "0x040000000000004000004040" } } #-}
// -----
// TOSA's own ops
func.func @main(%x: tensor<1x6x6x3xf32>, %w: tensor<4x3x3x3xf32>, %b: tensor<4xf32>, %q: tensor<2x9xi8>) -> (tensor<1x3x3x4xf32>, tensor<1x12x12x3xf32>, tensor<1x6x3xi32>, tensor<2x9xi8>) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = tosa.conv2d %x, %w, %b, %zero, %zero {acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>} : (tensor<1x6x6x3xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x6x6x4xf32>
  %1 = tosa.clamp %0 {min_val = 0.0 : f32, max_val = 6.0 : f32} : (tensor<1x6x6x4xf32>) -> tensor<1x6x6x4xf32>
  %2 = tosa.avg_pool2d %1, %zero, %zero {acc_type = f32, kernel = array<i64: 3, 3>, pad = array<i64: 1, 0, 1, 0>, stride = array<i64: 2, 2>} : (tensor<1x6x6x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x3x4xf32>
  %scale = tosa.const_shape {values = dense<[4, 2, 4, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %offset = tosa.const_shape {values = dense<-1> : tensor<2xindex>} : () -> !tosa.shape<2>
  %border = tosa.const_shape {values = dense<1> : tensor<2xindex>} : () -> !tosa.shape<2>
  %3 = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR} : (tensor<1x6x6x3xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x12x12x3xf32>
  %4 = tosa.argmax %x {axis = 2 : i32} : (tensor<1x6x6x3xf32>) -> tensor<1x6x3xi32>
  %times = "tosa.const"() {values = dense<1717986918> : tensor<1xi32>} : () -> tensor<1xi32>
  %shift = "tosa.const"() {values = dense<32> : tensor<1xi8>} : () -> tensor<1xi8>
  %zp = "tosa.const"() {values = dense<7> : tensor<1xi8>} : () -> tensor<1xi8>
  %5 = tosa.rescale %q, %times, %shift, %zp, %zp {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false, input_unsigned = false, output_unsigned = false} : (tensor<2x9xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<2x9xi8>
  return %2, %3, %4, %5 : tensor<1x3x3x4xf32>, tensor<1x12x12x3xf32>, tensor<1x6x3xi32>, tensor<2x9xi8>
}
