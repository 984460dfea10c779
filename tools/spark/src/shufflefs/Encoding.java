package shufflefs;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import org.apache.spark.SparkEnv;
import org.apache.spark.io.CompressionCodec;
import org.apache.spark.io.CompressionCodec$;
import org.apache.spark.io.LZ4CompressionCodec;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.storage.BlockId;

/** How the application's blocks are compressed and encrypted. The bytes are in Spark's formats. */
final class Encoding {
  /** Other codecs start afresh for each chunk, so theirs are longer than LZ4's blocks. */
  private static final int STREAM_CHUNK_SIZE = 256 << 10;

  /** Turns a chunk of a block into bytes that can be laid after those of the one before. */
  interface Compressor {
    int chunkSize();

    void compress(byte[] chunk, int length, Bytes out) throws IOException;

    /** What follows a block's last chunk. */
    default byte[] endMark() {
      return new byte[0];
    }
  }

  /** Gives the stream of one stretch of an answer after another. */
  interface Decoder {
    InputStream open(BlockId block);
  }

  private final SparkEnv env;
  private final CompressionCodec codec; // null for none
  private final boolean isEncrypted;
  private final int lz4BlockSize;

  Encoding(SparkEnv env) {
    this.env = env;
    boolean compresses = env.conf().getBoolean("spark.shuffle.compress", true);
    codec = compresses ? CompressionCodec$.MODULE$.createCodec(env.conf()) : null;
    isEncrypted = env.serializerManager().encryptionEnabled();
    lz4BlockSize = (int) env.conf().getSizeAsBytes("spark.io.compression.lz4.blockSize", "32k");
  }

  /** Whether records and blocks can be laid end to end, and then read as one stream. */
  boolean canJoin(Serializer serializer) {
    return serializer.supportsRelocationOfSerializedObjects()
        && !isEncrypted
        && (codec == null
            || CompressionCodec$.MODULE$.supportsConcatenationOfSerializedStreams(codec));
  }

  /** Only where blocks can be joined. */
  Compressor compressor() {
    if (codec instanceof LZ4CompressionCodec) {
      return new Lz4Blocks.Writer(lz4BlockSize);
    }
    return new Compressor() {
      @Override
      public int chunkSize() {
        return STREAM_CHUNK_SIZE;
      }

      @Override
      public void compress(byte[] chunk, int length, Bytes out) throws IOException {
        try (OutputStream stream = codec == null ? out : codec.compressedOutputStream(out)) {
          stream.write(chunk, 0, length);
        }
      }
    };
  }

  Decoder decoder(Stretch in) {
    if (codec instanceof LZ4CompressionCodec && !isEncrypted) {
      Lz4Blocks.Reader reader = new Lz4Blocks.Reader(in);
      return block -> reader.restart();
    }
    return block -> env.serializerManager().wrapStream(block, in);
  }
}
