/** Keeps n blocks of 64 KiB, among four times as much garbage. */
public class Hoard {
    static byte[] garbage;

    public static void main(String[] arguments) throws InterruptedException {
        byte[][] kept = new byte[Integer.parseInt(arguments[0])][];
        for (int block = 0; block < kept.length; block++) {
            kept[block] = new byte[65536];
            for (int more = 0; more < 4; more++) garbage = new byte[65536];
        }
        System.gc();
        Thread.sleep(400);
        System.out.println(kept.length);
    }
}
