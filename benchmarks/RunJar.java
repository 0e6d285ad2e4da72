// Calls the model of a jar once for each line of its input, and prints the nanoseconds. At the end it
// prints the results' shapes. The arguments are a folder for the tensors' bytes, then "TYPE SIZE..."
// for each input.

import ferrule.Model;
import ferrule.Tensor;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

public class RunJar {
  public static void main(String[] arguments) throws IOException {
    Tensor[] inputs = new Tensor[arguments.length - 1];
    for (int i = 0; i < inputs.length; i++) {
      String[] words = arguments[i + 1].split(" ");
      long[] shape = new long[words.length - 1];
      for (int axis = 0; axis < shape.length; axis++) {
        shape[axis] = Long.parseLong(words[axis + 1]);
      }
      byte[] bytes = Files.readAllBytes(Path.of(arguments[0], "input" + i + ".bin"));
      inputs[i] = Tensor.wrap(words[0], ByteBuffer.allocateDirect(bytes.length).put(bytes).flip(), shape);
    }

    Tensor[] results = {};
    try (Model model = Model.load("model")) {
      for (var lines = new BufferedReader(new InputStreamReader(System.in)); lines.readLine() != null; ) {
        long start = System.nanoTime();
        results = model.call(inputs);
        System.out.println(System.nanoTime() - start);
      }
    }

    for (int i = 0; i < results.length; i++) {
      byte[] bytes = new byte[results[i].buffer().remaining()];
      results[i].buffer().get(bytes);
      Files.write(Path.of(arguments[0], "output" + i + ".bin"), bytes);
      for (long size : results[i].shape()) {
        System.out.print(size + " ");
      }
      System.out.println();
    }
  }
}
