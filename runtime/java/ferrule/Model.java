package ferrule;

import java.nio.file.Path;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** A model from a jar on the class path. Any number of threads may call it at once. */
public final class Model implements AutoCloseable {
  /** Calls share it, so that closing waits for them. */
  private final ReadWriteLock lock = new ReentrantReadWriteLock();

  private long handle;

  private Model(long handle) {
    this.handle = handle;
  }

  /** Loads the model of that name. Its files, if it has any, are beside its jar. */
  public static Model load(String name) {
    return load(name, null);
  }

  /**
   * Loads a model whose files are in a folder, if that is not null. The safetensors files supply
   * the weights that it lacks, and replace those that it has.
   */
  public static Model load(String name, Path folder, Path... safetensors) {
    Native.Library library = Native.library(name);
    long handle = Native.load(library.loadFunction, Native.text(folder == null ? library.folder : folder));
    try {
      for (Path file : safetensors) {
        Native.bindSafetensors(handle, Native.text(file));
      }
      Native.initialize(handle);
    } catch (RuntimeException failure) {
      Native.destroy(handle);
      throw failure;
    }
    return new Model(handle);
  }

  /** Sets how many threads run a CPU kernel, for every model. Zero restores the default. */
  public static void setThreadCount(int count) {
    Native.loadRuntime();
    Native.setThreadCount(count);
  }

  /** Runs the only entry point, or else "main". */
  public Tensor[] call(Tensor... inputs) {
    return call(null, inputs);
  }

  public Tensor[] call(String entryPoint, Tensor... inputs) {
    lock.readLock().lock();
    try {
      if (handle == 0) {
        throw new IllegalStateException("the model is closed");
      }
      return Native.call(handle, entryPoint == null ? null : Native.text(entryPoint), inputs.clone());
    } finally {
      lock.readLock().unlock();
    }
  }

  @Override
  public void close() {
    lock.writeLock().lock();
    try {
      Native.destroy(handle);
      handle = 0;
    } finally {
      lock.writeLock().unlock();
    }
  }
}
