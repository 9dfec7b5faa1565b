/* The expected values are CPython's, whose hash of bytes is SipHash-1-3 on a little-endian machine.
 */
#include "harness.h"
#include "siphash.h"

/* PYTHONHASHSEED=0 python3 -c 'print(hex(hash(bytes(i % 256 for i in range(SIZE))) % 2**64))' */
TEST(it_agrees_with_cpython_on_either_side_of_each_word_boundary)
{
    static const struct {
        size_t size;
        uint64_t hash;
    } known[] = {
        {1, 0x68A914128E01E473U},  {7, 0x2F098AB0C751325AU},  {8, 0xEAD411E67EBE2EEAU},
        {9, 0x75927F9D95124362U},  {15, 0xF30EB725BB91C9EAU}, {16, 0x8972188433A5C5B7U},
        {17, 0x4883C49A2C009C1DU}, {63, 0x385D3E39E5F37359U}, {300, 0x4A3EE92CF03A1AB4U},
    };
    unsigned char bytes[300];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (unsigned char)i;
    }
    for (size_t i = 0; i < LENGTH(known); i++) {
        CHECK_EQUAL(anp_siphash((uint64_t[]){0, 0}, bytes, known[i].size), known[i].hash);
    }
}

TEST(it_agrees_with_cpython_under_a_secret)
{
    const uint64_t secret[] = {0xAED66CE184BE2329U, 0xEBE9BBF1F1499052U}; /* PYTHONHASHSEED=1 */
    CHECK_EQUAL(anp_siphash(secret, "anypool.example", 15), 0xB91826284B97D93DU);
}
