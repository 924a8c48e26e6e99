public class Hot {
    static long hotLoop(int rounds) {
        long sum = 0;
        for (int i = 0; i < rounds; i++)
            sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int round = 0; round < 1000; round++)
            sum += hotLoop(100000);
        System.out.println(ProcessHandle.current().pid() + " " + sum);
    }
}
