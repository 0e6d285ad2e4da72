// RUN: ferrule-opt %s --split-input-file --verify-diagnostics --ferrule-import-triton

tt.func @odd_size() {
  // expected-error @+1 {{sizes must be powers of two}}
  %at = tt.make_range {start = 0 : i32, end = 6 : i32} : tensor<6xi32>
  tt.return
}

// -----

tt.func @wrong_range() {
  // expected-error @+1 {{must give the shape [4]; got 'tensor<8xi32>'}}
  %at = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<8xi32>
  tt.return
}

// -----

tt.func @wrong_depth() {
  %a = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @+1 {{cannot multiply 'tensor<4x8xf32>' by 'tensor<4x8xf32>'}}
  %c = tt.dot %a, %a, %a : tensor<4x8xf32> * tensor<4x8xf32> -> tensor<4x8xf32>
  tt.return
}

// -----

tt.func @recursive() {
  tt.call @recursive() : () -> ()
  // expected-error @+1 {{a kernel cannot recurse, or jump backwards}}
  tt.return
}

// -----

// expected-error @+1 {{a Triton module must have one public function; got 2}}
module {
  tt.func @first() { tt.return }
  tt.func @second() { tt.return }
}

// -----

// expected-error @+1 {{a descriptor must be followed by its sizes and strides}}
tt.func @bare_descriptor(%d: !tt.tensordesc<tensor<8xf32>>, %size: i32) { tt.return }

// -----

tt.func @store_in_a_combiner(%x: !tt.ptr<i32>) {
  %at = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %sum = "tt.reduce"(%at) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    // expected-error @+1 {{may only compute with scalars, and branch}}
    tt.store %x, %a : !tt.ptr<i32>
    tt.reduce.return %b : i32
  }) : (tensor<8xi32>) -> i32
  tt.return
}
