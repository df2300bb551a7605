// shop [ORDERS]: a cache that fills through inlined templates, and is destroyed before the exit.
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace shop {
template <typename Key> struct Receipts {
    std::map<Key, std::vector<std::string>> by_order;
    void keep(const Key &order) {
        std::string receipt(1000, 'r');  // the leak
        by_order[order].push_back(std::move(receipt));
    }
};
}  // namespace shop

int main(int count, char **words) {
    shop::Receipts<std::string> receipts;
    for (int n = 0, orders = count > 1 ? atoi(words[1]) : 20000; n < orders; n++)
        receipts.keep(std::to_string(n));
}
