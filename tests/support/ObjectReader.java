import java.io.File;
import java.util.*;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Prints what VisualVM's library finds of every 40th instance, and of the threads. */
public class ObjectReader {
    public static void main(String[] arguments) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        int seen = 0;
        for (JavaClass kind : heap.getAllClasses()) {
            if (kind.isArray() || kind.getName().equals("java.lang.Class")) continue;
            for (Instance each : kind.getInstances()) {
                if (seen++ % 40 == 0) printInstance(each);
            }
        }
        for (GCRoot root : heap.getGCRoots()) {
            if (root instanceof ThreadObjectGCRoot && root.getInstance() != null) {
                StackTraceElement[] frames = ((ThreadObjectGCRoot) root).getStackTrace();
                for (StackTraceElement frame : frames == null ? new StackTraceElement[0] : frames) {
                    String function = frame.getClassName() + "." + frame.getMethodName();
                    print("frame", root.getInstance(), function, Math.max(frame.getLineNumber(), 0));
                }
            } else if (root instanceof JavaFrameGCRoot && root.getInstance() != null) {
                JavaFrameGCRoot local = (JavaFrameGCRoot) root;
                Instance thread = local.getThreadGCRoot().getInstance();
                print("local", thread, local.getFrameNumber(), root.getInstance().getInstanceId());
            }
        }
    }

    static void printInstance(Instance each) {
        print("retained", each, each.getSize(), each.getRetainedSize());
        for (FieldValue field : each.getFieldValues()) {
            String type = field.getField().getType().getName(), value = field.getValue();
            print("field", each, type, type.equals("char") ? "" + (int) value.charAt(0) : value);
        }
        for (Value from : each.getReferences()) print("referrer", each, from.getDefiningInstance().getInstanceId(), "");
    }

    static void print(String what, Instance of, Object first, Object second) {
        System.out.println(what + "\t" + of.getInstanceId() + "\t" + first + "\t" + second);
    }
}
