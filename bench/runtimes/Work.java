import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Keeps HotSpot's interpreter, compilers, stubs and collector busy. */
public class Work {
    public static void main(String[] arguments) {
        long total = 0;
        for (int round = 0; round < 40; round++) {
            List<String> words = new ArrayList<>();
            for (int i = 0; i < 50000; i++)
                words.add("word " + Integer.toHexString(i * 7919 % 10007));
            Map<String, Long> counts = words.stream().filter(word -> word.matches("\\w+ [0-9a-f]+"))
                .collect(Collectors.groupingBy(String::toUpperCase, TreeMap::new, Collectors.counting()));
            total += counts.size();
        }
        System.out.println(total);
    }
}
