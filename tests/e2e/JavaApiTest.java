// Uses the jars `first` and `second` of test_host_targets.py well and badly, and prints what happens.

import ferrule.Model;
import ferrule.Tensor;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.function.Supplier;
import java.util.stream.IntStream;

public class JavaApiTest {
  static void report(String name, Supplier<Object> action) {
    try {
      System.out.println(name + ": " + action.get());
    } catch (RuntimeException failure) {
      System.out.println(name + ": " + failure);
    }
  }

  static String run(Model model, Tensor... inputs) {
    return Arrays.toString(model.call(inputs)[0].toFloats());
  }

  public static void main(String[] arguments) {
    Tensor x = Tensor.of(new float[] {1, 2}, 1, 2);
    Model first = Model.load("first");
    Model second = Model.load("second");
    report("first", () -> run(first, x));
    report("second", () -> run(second, x));
    report("rebound", () -> run(Model.load("first", null, Path.of(arguments[0])), x));
    report("no rows", () -> first.call("main", Tensor.of(new float[0], 0, 2))[0]);
    report("threads", () -> IntStream.range(0, 200).parallel().mapToObj(i -> run(first, x)).distinct().count());
    report("shape", () -> run(first, Tensor.of(new float[3], 1, 3)));
    report("type", () -> run(first, Tensor.of(new int[2], 1, 2)));
    report("count", () -> run(first));
    report("null", () -> run(first, (Tensor) null));
    report("short buffer", () -> run(first, Tensor.wrap("f32", ByteBuffer.allocateDirect(4), 1, 2)));
    report("unknown type", () -> run(first, Tensor.wrap("f33", ByteBuffer.allocateDirect(8), 1, 2)));
    report("values", () -> Tensor.of(new float[3], 2, 2));
    report("elements", () -> x.toInts());
    report("entry point", () -> first.call("other", x));
    report("model", () -> Model.load("third"));
    report("files", () -> Model.load("second", Path.of("nowhere")));
    first.close();
    first.close();
    report("closed", () -> run(first, x));
  }
}
