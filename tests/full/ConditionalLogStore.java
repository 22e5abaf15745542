import io.delta.storage.S3SingleDriverLogStore;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.util.Iterator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStreamBuilder;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.s3a.RemoteFileChangedException;

/** A multi-cluster log store for the tests: each commit is a PUT with If-None-Match. Needs Hadoop 3.4.2 or later. */
public class ConditionalLogStore extends S3SingleDriverLogStore {
    public ConditionalLogStore(Configuration conf) {
        super(conf);
    }

    @Override
    public void write(Path path, Iterator<String> lines, Boolean overwrite, Configuration conf) throws IOException {
        if (overwrite) {
            super.write(path, lines, true, conf);
            return;
        }
        // Gathered first, as closing a half-written stream would commit it.
        StringBuilder text = new StringBuilder();
        lines.forEachRemaining(line -> text.append(line).append('\n'));
        FSDataOutputStreamBuilder<?, ?> file = path.getFileSystem(conf).createFile(path);
        file.must("fs.option.create.conditional.overwrite", true);
        try (OutputStream out = file.build()) {
            out.write(text.toString().getBytes(StandardCharsets.UTF_8));
        } catch (RemoteFileChangedException lost) {
            // This is how Delta learns that another commit came first.
            throw new FileAlreadyExistsException(path.toString());
        }
    }
}
