package ferrule;

import java.nio.charset.StandardCharsets;

/** A model could not be loaded or called. */
public final class FerruleException extends RuntimeException {
  private static final long serialVersionUID = 1;

  FerruleException(String message, Throwable cause) {
    super(message, cause);
  }

  /** Native code calls this. */
  FerruleException(byte[] message) {
    super(new String(message, StandardCharsets.UTF_8));
  }
}
