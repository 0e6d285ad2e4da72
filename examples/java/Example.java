// Runs a model from a jar:
//
//   ferrule-compile examples/java/dense.mlir --host-target=jni -o dense.jar
//   java -cp dense.jar examples/java/Example.java

import ferrule.Model;
import ferrule.Tensor;
import java.util.Arrays;

public class Example {
  public static void main(String[] arguments) {
    Tensor x = Tensor.of(new float[] {1, 2, 3, 4, 5, 6}, 2, 3);
    Tensor w = Tensor.of(new float[] {1, 4, 0, 0, 1, -2}, 3, 2);
    try (Model model = Model.load("dense")) {
      Tensor y = model.call(x, w)[0];
      System.out.println(y + " = " + Arrays.toString(y.toFloats()));
    }
  }
}
