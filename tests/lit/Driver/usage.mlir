// Wrong usage has status 2, and says what was expected.
// RUN: rm -f %t
// DEFINE: %{refused} = sh -c 'ferrule-compile "$@" 2>> %t; test $? = 2' sh
// RUN: %{refused}
// CHECK: expected one model; got 0
// RUN: %{refused} %s
// CHECK: name the output with -o
// RUN: %{refused} %s -o
// CHECK: -o needs a value
// RUN: %{refused} %s -o - --frobnicate
// CHECK: unknown flag '--frobnicate'
// RUN: %{refused} %s -o - --target=tpu
// CHECK: unknown target 'tpu'
// RUN: %{refused} %s -o - --backends=generator,magic
// CHECK: unknown backend 'magic'; expected one of tensorrt, library, generator
// RUN: %{refused} %s -o - --opts=host-target=tape
// CHECK: unknown host target 'tape'
// RUN: %{refused} %s --stop-after=lunch
// CHECK: unknown phase 'lunch'
// RUN: %{refused} %s -o - --no-fold=maybe
// CHECK: --no-fold takes no value
// RUN: FileCheck %s < %t

// RUN: ferrule-compile --help | FileCheck %s --check-prefix=HELP
// HELP: --target=TARGET
// RUN: ferrule-compile --version | FileCheck %s --check-prefix=VERSION
// VERSION: ferrule {{[0-9]+\.[0-9]+\.[0-9]+}}

// Every spelling of a flag and of a file means the same.
// RUN: ferrule-compile %s -o %t.mlir --stop-after=import --entrypoint=g --target=cuda:sm_90
// RUN: ferrule-compile - -o=- --stop-after import --opts="entrypoint=g target=cuda:sm_90" < %s | diff %t.mlir -
// RUN: sed 's/$/\r/' %s | ferrule-compile - --stop-after=import --entrypoint=g --target=cuda:sm_90 | diff %t.mlir -
// RUN: FileCheck %s --check-prefix=MODULE --implicit-check-not=@f < %t.mlir
// MODULE: ferrule.target = ["cuda", "sm_90"]
// MODULE: func.func @g

// A resumed compile keeps its target.
// RUN: ferrule-compile %t.mlir --start-after=import --stop-after=import | diff %t.mlir -

func.func @f() { return }
func.func @g() { return }
