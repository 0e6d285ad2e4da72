package ferrule;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Objects;

/** A dense, row-major array of under 2 GB, in a direct buffer. */
public final class Tensor {
  private final String type;
  private final long[] shape;
  private final ByteBuffer data;

  private Tensor(String type, long[] shape, ByteBuffer data) {
    this.type = Objects.requireNonNull(type);
    this.shape = shape.clone();
    this.data = data;
  }

  /** Native code calls this too. */
  private Tensor(String type, long[] shape, long bytes) {
    this(type, shape, allocate(bytes));
  }

  /**
   * Shares the remaining bytes of a direct buffer, which are in the machine's order. The type is
   * as MLIR spells it: "f32", "bf16", "i1", "ui8".
   */
  public static Tensor wrap(String type, ByteBuffer data, long... shape) {
    if (!data.isDirect()) {
      throw new IllegalArgumentException("the buffer must be direct");
    }
    return new Tensor(type, shape, data.slice());
  }

  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = create("f32", Float.BYTES, values.length, shape);
    tensor.buffer().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(double[] values, long... shape) {
    Tensor tensor = create("f64", Double.BYTES, values.length, shape);
    tensor.buffer().asDoubleBuffer().put(values);
    return tensor;
  }

  public static Tensor of(int[] values, long... shape) {
    Tensor tensor = create("i32", Integer.BYTES, values.length, shape);
    tensor.buffer().asIntBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = create("i64", Long.BYTES, values.length, shape);
    tensor.buffer().asLongBuffer().put(values);
    return tensor;
  }

  public String type() {
    return type;
  }

  public long[] shape() {
    return shape.clone();
  }

  /** A view of the elements, of any type. */
  public ByteBuffer buffer() {
    return data.duplicate().order(ByteOrder.nativeOrder());
  }

  public float[] toFloats() {
    float[] values = new float[count("f32", Float.BYTES)];
    buffer().asFloatBuffer().get(values);
    return values;
  }

  public double[] toDoubles() {
    double[] values = new double[count("f64", Double.BYTES)];
    buffer().asDoubleBuffer().get(values);
    return values;
  }

  public int[] toInts() {
    int[] values = new int[count("i32", Integer.BYTES)];
    buffer().asIntBuffer().get(values);
    return values;
  }

  public long[] toLongs() {
    long[] values = new long[count("i64", Long.BYTES)];
    buffer().asLongBuffer().get(values);
    return values;
  }

  /** "f32[2, 3]". */
  @Override
  public String toString() {
    return type + Arrays.toString(shape);
  }

  private static ByteBuffer allocate(long bytes) {
    if (bytes > Integer.MAX_VALUE) {
      throw new FerruleException("a tensor must have under 2 GB; got " + bytes + " bytes", null);
    }
    return ByteBuffer.allocateDirect((int) bytes);
  }

  private static Tensor create(String type, long width, int count, long[] shape) {
    if (Arrays.stream(shape).asDoubleStream().reduce(1, (a, b) -> a * b) != count) {
      throw new IllegalArgumentException(count + " values cannot have the shape " + Arrays.toString(shape));
    }
    return new Tensor(type, shape, width * count);
  }

  private int count(String wanted, int width) {
    if (!type.equals(wanted)) {
      throw new IllegalStateException("the elements must be " + wanted + "; the tensor is " + this);
    }
    return data.capacity() / width;
  }
}
