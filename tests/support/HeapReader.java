import java.io.File;
import java.util.*;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Prints what VisualVM's library finds in a dump: every class, and the first object of each named. */
public class HeapReader {
    public static void main(String[] arguments) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        for (JavaClass each : heap.getAllClasses()) {
            print("class", each.getName(), each.getInstancesCount() + " " + each.getAllInstancesSize());
        }
        for (String name : Arrays.copyOfRange(arguments, 1, arguments.length)) {
            Instance first = heap.getJavaClassByName(name).getInstances().get(0);
            List<String> path = new ArrayList<>();
            Instance holder = first;
            for (; !holder.isGCRoot(); holder = holder.getNearestGCRootPointer()) {
                path.add(holder.getJavaClass().getName());
            }
            path.add(heap.getGCRoots(holder).iterator().next().getKind());
            print("path", name, String.join(" < ", path));
            print("retained", name, first.getRetainedSize());
        }
        for (GCRoot root : heap.getGCRoots()) {
            if (root instanceof ThreadObjectGCRoot) {
                for (StackTraceElement frame : ((ThreadObjectGCRoot) root).getStackTrace()) {
                    print("frame", frame.getMethodName(), frame.getLineNumber());
                }
            }
        }
    }

    static void print(String what, String name, Object value) {
        System.out.println(what + "\t" + name + "\t" + value);
    }
}
