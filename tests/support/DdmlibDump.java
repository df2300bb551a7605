import com.android.ddmlib.*;
import java.io.FileOutputStream;
import java.nio.file.*;

/** Takes one dump with ddmlib. Arguments: the output file, and two free ports. */
public class DdmlibDump {
    static volatile long asked;

    public static void main(String[] arguments) throws Exception {
        DdmPreferences.setDebugPortBase(Integer.parseInt(arguments[1]));
        DdmPreferences.setSelectedDebugPort(Integer.parseInt(arguments[2]));
        AndroidDebugBridge.init(true);
        AndroidDebugBridge.addClientChangeListener((client, change) -> {
            if ((change & Client.CHANGE_HPROF) != 0) save(client, arguments[0]);
        });
        AndroidDebugBridge bridge = AndroidDebugBridge.createBridge();
        for (int tries = 0; tries < 6000; tries++, Thread.sleep(10)) {
            for (IDevice device : bridge.getDevices()) {
                for (Client client : device.getClients()) {
                    boolean ready = client.getClientData().hasFeature(ClientData.FEATURE_HPROF_STREAMING);
                    if (ready && asked == 0) {
                        asked = System.nanoTime();
                        client.dumpHprof();
                    }
                }
            }
        }
        Runtime.getRuntime().halt(1);
    }

    static void save(Client client, String path) {
        try (FileOutputStream file = new FileOutputStream(path)) {
            byte[] data = client.getClientData().getHprofData().data;
            for (int at = 0; at < data.length; at += 1 << 20) {
                file.write(data, at, Math.min(1 << 20, data.length - at));
            }
            file.getFD().sync();
            double seconds = (System.nanoTime() - asked) / 1e9;
            String status = Files.readString(Path.of("/proc/self/status"));
            System.out.println(seconds + " " + status.split("VmHWM:\\s+")[1].split(" ")[0]);
            Runtime.getRuntime().halt(0);
        } catch (Exception error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }
}
