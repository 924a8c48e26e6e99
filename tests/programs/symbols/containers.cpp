// Much inlined template code, in few lines.
#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace shop
{
template <typename Key> class Ledger
{
    std::map<Key, std::deque<double>> entries;
    std::unordered_map<Key, std::shared_ptr<std::string>> notes;

  public:
    double settle(std::vector<Key> keys, const std::function<double(double)> &rate)
    {
        std::stable_sort(keys.begin(), keys.end(), [](auto &a, auto &b) { return b < a; });
        double sum = 0;
        for (const Key &key : keys) {
            entries[key].push_front(rate(sum));
            notes[key] = std::make_shared<std::string>(std::to_string(sum));
            std::sort(entries[key].begin(), entries[key].end());
            sum += entries.at(key).back();
        }
        return sum;
    }
};
} // namespace shop

int main(int argc, char **argv)
{
    auto rate = [argc](double value) { return value + argc; };
    std::cout << shop::Ledger<std::string>().settle({argv, argv + argc}, rate)
              << shop::Ledger<long>().settle({argc, 2, 3}, rate) << '\n';
}
