/* anypool for C++17: a pool of T, built from callables, whose leases end by themselves.
 *
 * It only wraps anypool.h, which says what each call and option does. Link the same library. Every
 * call on a pool may be made from any thread, and a call that fails throws anyp::error. */
#ifndef ANYPOOL_HPP
#define ANYPOOL_HPP

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#endif

#include <anypool.h>

namespace anyp
{

/* If a create's exception is to blame, that is nested in this one: see std::rethrow_if_nested. */
class error : public std::runtime_error
{
  public:
    error(anypool_status status, const char *message) : std::runtime_error(message), status_(status)
    {
    }

    [[nodiscard]] anypool_status status() const noexcept
    {
        return status_;
    }

  private:
    anypool_status status_;
};

/* For a count or a duration, these are ANYPOOL_NEVER and ANYPOOL_AUTO. */
enum special : std::int64_t { never = ANYPOOL_NEVER, automatic = ANYPOOL_AUTO };

/* Any std::chrono duration, rounded up to a millisecond. A century or more is 'never'. One that is
 * not set stands for the default. */
class duration
{
  public:
    constexpr duration() noexcept = default;

    /* NOLINTBEGIN(misc-explicit-constructor): so that a user can write 5s */
    constexpr duration(special value) noexcept : ms_(value)
    {
    }

    /* In floating point, since even seconds::max() would overflow as milliseconds. */
    template <class Rep, class Period>
    constexpr duration(std::chrono::duration<Rep, Period> span)
        : ms_(round_up(std::chrono::duration<double, std::milli>(span).count()))
    {
    }
    /* NOLINTEND(misc-explicit-constructor) */

    /* As the C API takes it. */
    [[nodiscard]] constexpr std::int64_t ms() const noexcept
    {
        return ms_;
    }

  private:
    static constexpr std::int64_t round_up(double ms)
    {
        constexpr double century = 100 * 365 * 24 * 3600e3;
        if (ms >= century) {
            return never;
        }
        if (ms < century) {
            auto whole = static_cast<std::int64_t>(ms > -century ? ms : -century);
            return static_cast<double>(whole) < ms ? whole + 1 : whole;
        }
        throw error(ANYPOOL_INVALID_ARGUMENT, "a duration must not be NaN");
    }

    std::int64_t ms_ = ANYPOOL_DEFAULT;
};

/* How to make and look after resources. Set one of 'create' and 'create_keyed'; the rest are
 * optional. They run on several threads at once, and one that is stuck may outlive the pool. An
 * exception from any of them is that call's failure. */
template <class T> struct factory {
    /* T need not be copyable, or even movable. */
    std::function<T()> create{};
    std::function<T(std::string_view key)> create_keyed{};
    std::function<bool(T &)> validate{};
    std::function<void(T &)> reset{};
    /* Just before T's destructor, which runs even if this throws. */
    std::function<void(T &)> destroy{};
    /* Given what a create threw. */
    std::function<bool(const std::exception &)> is_permanent{};
    /* What it throws reaches the caller unchanged. */
    std::function<std::uint64_t(std::string_view key)> weigh{};
};

struct global_cap_options {
    std::optional<std::string> directory{};
    anypool_store *store = nullptr; /* from anypool_valkey_store; the cap then owns it */
    std::int64_t per_key = never;
    duration ttl{};
    bool fail_open = false;
};

/* A limit on all the pools that give one name and store. Copies are the same cap. */
class global_cap
{
  public:
    global_cap(const std::string &name, std::int64_t limit, const global_cap_options &given = {})
    {
        anypool_global_cap_options chosen = ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;
        chosen.directory = given.directory ? given.directory->c_str() : nullptr;
        chosen.store = given.store;
        chosen.per_key = given.per_key;
        chosen.ttl_ms = given.ttl.ms();
        chosen.fail_open = given.fail_open;
        anypool_global_cap *cap = nullptr;
        anypool_error reason;
        anypool_status status =
            anypool_global_cap_open(name.c_str(), limit, &chosen, &cap, &reason);
        if (status != ANYPOOL_OK) {
            throw error(status, reason.message);
        }
        handle_.reset(cap, anypool_global_cap_free);
    }

    [[nodiscard]] anypool_global_cap *native_handle() const noexcept
    {
        return handle_.get();
    }

  private:
    std::shared_ptr<anypool_global_cap> handle_;
};

/* Nothing in this namespace is for users. */
namespace detail
{
inline constexpr anypool_options defaults = ANYPOOL_OPTIONS_INIT;
} // namespace detail

/* Those of anypool_options, in the same order and with the same defaults. */
struct options {
    std::string name{};
    std::uint32_t max_size = detail::defaults.max_size;
    std::uint32_t min_idle = detail::defaults.min_idle;
    duration acquire_timeout{};
    std::int64_t max_waiters = detail::defaults.max_waiters;
    duration idle_timeout{};
    duration hard_idle_timeout{};
    duration eviction_interval{};
    duration keepalive_interval{};
    duration validate_after{};
    duration max_lifetime{};
    std::int64_t max_uses = detail::defaults.max_uses;
    std::int64_t max_creating = detail::defaults.max_creating;
    std::optional<bool> fail_fast{};
    duration max_backoff{};
    duration callback_timeout{};
    duration leak_timeout{};
    std::function<void(const anypool_event &)> on_event{}; /* what it throws is dropped */
    anypool_clock *clock = nullptr;
    std::int64_t max_shares = detail::defaults.max_shares;
    std::int64_t max_per_key = detail::defaults.max_per_key;
    std::int64_t spares = detail::defaults.spares;
    std::int64_t max_surge = detail::defaults.max_surge;
    bool spread = false;
    std::int64_t max_weight = detail::defaults.max_weight;
    duration tenure{};
    std::optional<anyp::global_cap> global_cap{};
    unsigned inline_callbacks = 0; /* a sum of ANYPOOL_INLINE_ flags */
};

/* The defaults for a pool of items, as in ANYPOOL_ITEM_OPTIONS_INIT. */
inline options item_options()
{
    constexpr anypool_options defaults = ANYPOOL_ITEM_OPTIONS_INIT;
    options chosen;
    chosen.max_size = defaults.max_size;
    chosen.max_per_key = defaults.max_per_key;
    chosen.spread = defaults.spread != 0;
    return chosen;
}

/* The key is copied. The resource stays yours, and is ignored if the factory has 'create_keyed'. */
template <class T> struct item {
    std::string_view key;
    T *resource = nullptr;
};

/* All that one acquire can ask for. */
struct request {
    duration timeout{};
    duration head_start{};
    std::optional<std::string_view> key{};
    /* For a pool of items. */
    std::optional<std::vector<std::string_view>> among{};
    std::vector<std::string_view> avoid{};
    std::optional<std::string_view> prefer{};
};

namespace detail
{

/* Leaves the event handler to the caller. The result points into 'given'. */
inline anypool_options to_c(const options &given)
{
    anypool_options chosen = defaults;
    chosen.name = given.name.empty() ? nullptr : given.name.c_str();
    chosen.max_size = given.max_size;
    chosen.min_idle = given.min_idle;
    chosen.acquire_timeout_ms = given.acquire_timeout.ms();
    chosen.max_waiters = given.max_waiters;
    chosen.idle_timeout_ms = given.idle_timeout.ms();
    chosen.hard_idle_timeout_ms = given.hard_idle_timeout.ms();
    chosen.eviction_interval_ms = given.eviction_interval.ms();
    chosen.keepalive_interval_ms = given.keepalive_interval.ms();
    chosen.validate_after_ms = given.validate_after.ms();
    chosen.max_lifetime_ms = given.max_lifetime.ms();
    chosen.max_uses = given.max_uses;
    chosen.max_creating = given.max_creating;
    chosen.fail_fast = given.fail_fast ? *given.fail_fast : defaults.fail_fast;
    chosen.max_backoff_ms = given.max_backoff.ms();
    chosen.callback_timeout_ms = given.callback_timeout.ms();
    chosen.leak_timeout_ms = given.leak_timeout.ms();
    chosen.clock = given.clock;
    chosen.max_shares = given.max_shares;
    chosen.max_per_key = given.max_per_key;
    chosen.spares = given.spares;
    chosen.max_surge = given.max_surge;
    chosen.spread = given.spread;
    chosen.max_weight = given.max_weight;
    chosen.tenure_ms = given.tenure.ms();
    chosen.global_cap = given.global_cap ? given.global_cap->native_handle() : nullptr;
    chosen.inline_callbacks = given.inline_callbacks;
    return chosen;
}

inline anypool_item to_c(std::string_view key) noexcept
{
    return {key.data(), key.size(), nullptr};
}

template <class T> anypool_item to_c(const item<T> &given) noexcept
{
    return {given.key.data(), given.key.size(), given.resource};
}

template <class Item> std::vector<anypool_item> to_c(const std::vector<Item> &given)
{
    std::vector<anypool_item> items(given.size());
    std::transform(given.begin(), given.end(), items.begin(),
                   [](const Item &each) { return to_c(each); });
    return items;
}

/* A deadline that has passed is a timeout of 0, as in the standard library. */
inline std::int64_t timeout_ms(duration timeout) noexcept
{
    std::int64_t ms = timeout.ms();
    return ms < 0 && ms != ANYPOOL_DEFAULT && ms != automatic ? 0 : ms;
}

/* The pool carries a failure as a code and a message. This keeps the latest exceptions, and their
 * codes are serial numbers. It only ever tries its locks, since a fork may leave one held. */
class exception_log
{
  public:
    int add(std::exception_ptr thrown) noexcept
    {
        int code = static_cast<int>(serial_++ % (1U << 30U)) + 1;
        entry &place = entry_for(code);
        if (std::unique_lock lock{place.mutex, std::try_to_lock}) {
            place.code = code;
            std::swap(place.thrown, thrown);
        }
        return code;
    }

    std::exception_ptr find(int code) noexcept
    {
        entry &place = entry_for(code);
        std::shared_lock lock{place.mutex, std::try_to_lock};
        return lock && place.code == code ? place.thrown : nullptr;
    }

  private:
    struct entry {
        std::shared_mutex mutex;
        int code = 0;
        std::exception_ptr thrown;
    };

    entry &entry_for(int code) noexcept
    {
        return entries_[static_cast<std::size_t>(code) % entries_.size()];
    }

    std::atomic<unsigned> serial_{0};
    std::array<entry, 64> entries_;
};

/* Returns what 'call' throws, or null. The cancellation of a thread unwinds like an exception, but
 * has no exception_ptr. It must go on, and the library cleans up after it. */
template <class Call> std::exception_ptr attempt(const Call &call, anypool_error *reason = nullptr)
{
    auto note = [reason](const char *message) {
        if (reason) {
            std::snprintf(reason->message, sizeof reason->message, "%s", message);
        }
        return std::current_exception();
    };
    try {
        call();
        return nullptr;
    } catch (const std::exception &thrown) {
        return note(thrown.what());
    } catch (...) {
        if (!std::current_exception()) {
            throw;
        }
        return note("an exception that is not a std::exception");
    }
}

[[noreturn]] inline void fail(anypool_status status, const char *message,
                              const std::exception_ptr &cause)
{
    if (!cause) {
        throw error(status, message);
    }
    try {
        std::rethrow_exception(cause);
    } catch (...) {
        if (status == ANYPOOL_INVALID_ARGUMENT) {
            throw; /* weigh's */
        }
        std::throw_with_nested(error(status, message));
    }
}

/* The context of the C factory and event handler, which the library frees through 'dispose'. */
template <class T> struct callbacks {
    factory<T> given;
    std::function<void(const anypool_event &)> on_event;
    std::shared_ptr<exception_log> log;

    anypool_factory to_c() noexcept
    {
        anypool_factory made = ANYPOOL_FACTORY_INIT;
        made.context = this;
        made.create = given.create ? create : nullptr;
        made.create_keyed = given.create_keyed ? create_keyed : nullptr;
        made.validate = given.validate ? validate : nullptr;
        made.reset = given.reset ? reset : nullptr;
        made.is_permanent = given.is_permanent ? is_permanent : nullptr;
        made.weigh = given.weigh ? weigh : nullptr;
        made.destroy = given.create || given.create_keyed || given.destroy ? destroy : nullptr;
        made.dispose = [](void *context) { delete &of(context); };
        return made;
    }

    static callbacks &of(void *context) noexcept
    {
        return *static_cast<callbacks *>(context);
    }

    /* For a call whose exception a caller may want. */
    template <class Call> bool succeeds(const Call &call, anypool_error *reason)
    {
        std::exception_ptr thrown = attempt(call, reason);
        reason->code = thrown ? log->add(thrown) : 0;
        return !thrown;
    }

    static bool create(void *context, void **resource, anypool_error *reason)
    {
        callbacks &self = of(context);
        return self.succeeds([&] { *resource = new T(self.given.create()); }, reason);
    }

    static bool create_keyed(void *context, const void *key, std::size_t key_size, void **resource,
                             anypool_error *reason)
    {
        callbacks &self = of(context);
        std::string_view name(static_cast<const char *>(key), key_size);
        return self.succeeds([&] { *resource = new T(self.given.create_keyed(name)); }, reason);
    }

    static bool weigh(void *context, const void *key, std::size_t key_size, std::uint64_t *weight,
                      anypool_error *reason)
    {
        callbacks &self = of(context);
        std::string_view name(static_cast<const char *>(key), key_size);
        return self.succeeds([&] { *weight = self.given.weigh(name); }, reason);
    }

    static bool validate(void *context, void *resource, anypool_error *reason)
    {
        bool valid = false;
        attempt([&] { valid = of(context).given.validate(*static_cast<T *>(resource)); }, reason);
        return valid;
    }

    static bool reset(void *context, void *resource, anypool_error *reason)
    {
        return !attempt([&] { of(context).given.reset(*static_cast<T *>(resource)); }, reason);
    }

    /* A cancellation that unwound through T's destructor, or a lease's, would end the process. */
    static void destroy(void *context, void *resource)
    {
#ifndef _WIN32
        int cancellation = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
#endif
        if (const auto &last_call = of(context).given.destroy) {
            attempt([&] { last_call(*static_cast<T *>(resource)); });
        }
        delete static_cast<T *>(resource);
#ifndef _WIN32
        pthread_setcancelstate(cancellation, &cancellation);
#endif
    }

    static bool is_permanent(void *context, const anypool_error *reason)
    {
        callbacks &self = of(context);
        bool permanent = false;
        if (std::exception_ptr cause = self.log->find(reason->code)) {
            attempt([&] {
                try {
                    std::rethrow_exception(cause);
                } catch (const std::exception &thrown) {
                    permanent = self.given.is_permanent(thrown);
                }
            });
        }
        return permanent;
    }

    static void deliver(void *context, const anypool_event *event)
    {
        attempt([&] { of(context).on_event(*event); });
    }
};

/* A reference to the C pool, whose count has a cache line to itself. */
struct alignas(64) reference {
    std::shared_ptr<anypool> handle;
};

} // namespace detail

template <class T> class pool;

/* The right to use one resource. It may be moved to any thread, and may outlive its pool. */
template <class T> class [[nodiscard]] lease
{
  public:
    lease() noexcept = default;
    lease(const lease &) = delete;
    lease &operator=(const lease &) = delete;

    lease(lease &&other) noexcept
        : pool_(std::move(other.pool_)), held_(std::exchange(other.held_, {}))
    {
    }

    /* Releases the resource that this held before. */
    lease &operator=(lease &&other) noexcept
    {
        lease incoming(std::move(other));
        std::swap(pool_, incoming.pool_);
        std::swap(held_, incoming.held_);
        return *this;
    }

    /* An exception may have left the resource in any state, so it is then discarded. */
    ~lease()
    {
        if (pool_) {
            end(std::uncaught_exceptions() > exceptions_ ? anypool_discard : anypool_release);
        }
    }

    /* These two end the lease now, and leave it empty. On an empty one they do nothing. */
    void release() noexcept
    {
        end(anypool_release);
    }

    void discard() noexcept
    {
        end(anypool_discard);
    }

    /* As anypool_blame. It does nothing unless this is a lease from a pool of items. */
    void blame(bool at_fault) noexcept
    {
        anypool_blame(handle(), held_, at_fault);
    }

    /* Valid until the lease ends. Empty if the lease is, or if the pool has no keys. */
    [[nodiscard]] std::string_view key() const noexcept
    {
        anypool_item found{};
        anypool_get_item(handle(), held_, &found);
        return {static_cast<const char *>(found.key), found.key_size};
    }

    /* Null if the lease is empty. */
    [[nodiscard]] T *get() const noexcept
    {
        return static_cast<T *>(held_.resource);
    }

    T &operator*() const noexcept
    {
        return *get();
    }

    T *operator->() const noexcept
    {
        return get();
    }

    explicit operator bool() const noexcept
    {
        return get() != nullptr;
    }

  private:
    friend class pool<T>;

    lease(std::shared_ptr<const detail::reference> from, anypool_lease held) noexcept
        : pool_(std::move(from)), held_(held)
    {
    }

    [[nodiscard]] anypool *handle() const noexcept
    {
        return pool_ ? pool_->handle.get() : nullptr;
    }

    void end(anypool_status (*ending)(anypool *, anypool_lease)) noexcept
    {
        if (auto from = std::move(pool_)) {
            ending(from->handle.get(), std::exchange(held_, {}));
        }
    }

    std::shared_ptr<const detail::reference> pool_;
    anypool_lease held_{};
    int exceptions_ = std::uncaught_exceptions(); /* of this object's scope, so it is never moved */
};

/* A pool that has been moved from may only be destroyed or assigned to. */
template <class T> class pool
{
  public:
    explicit pool(factory<T> given, const options &chosen = {})
        : pool(nullptr, std::move(given), chosen)
    {
    }

    /* As anypool_open_items. Start 'chosen' from item_options(). */
    static pool of_items(const std::vector<item<T>> &items, factory<T> given = {},
                         const options &chosen = item_options())
    {
        std::vector<anypool_item> c_items = detail::to_c(items);
        return pool(&c_items, std::move(given), chosen);
    }

    /* For a factory that has only 'create'. */
    template <class Create, class = std::enable_if_t<std::is_invocable_v<Create &>>>
    explicit pool(Create create, const options &chosen = {})
        : pool(factory<T>{std::move(create)}, chosen)
    {
    }

    pool(const pool &) = delete;
    pool &operator=(const pool &) = delete;
    pool(pool &&) noexcept = default;

    pool &operator=(pool &&other) noexcept
    {
        pool incoming(std::move(other));
        log_.swap(incoming.log_);
        references_.swap(incoming.references_);
        return *this;
    }

    /* Closes the pool. Whichever goes last, this or one of its leases, calls anypool_free. */
    ~pool()
    {
        if (anypool *handle = native_handle()) {
            anypool_close(handle, 0);
        }
    }

    lease<T> acquire(duration timeout = {})
    {
        return acquire(request{timeout, {}, {}});
    }

    lease<T> acquire(std::string_view key, duration timeout = {})
    {
        return acquire(request{timeout, {}, key});
    }

    lease<T> acquire(const request &wanted)
    {
        anypool_lease held;
        anypool_error reason;
        check(borrow(wanted, &held, reason), reason);
        return adopt(held);
    }

    /* Leases on this many different items, all or none. */
    [[nodiscard]] std::vector<lease<T>> acquire_many(std::size_t count, const request &wanted = {})
    {
        std::vector<anypool_lease> held(std::max<std::size_t>(count, 1));
        std::vector<lease<T>> leases(count);
        anypool_error reason;
        check(borrow(wanted, held.data(), reason, count), reason);
        for (std::size_t index = 0; index < count; index++) {
            leases[index] = adopt(held[index]);
        }
        return leases;
    }

    /* As acquire, but empty on a timeout or too many waiters. */
    [[nodiscard]] std::optional<lease<T>> try_acquire(duration timeout = {})
    {
        return try_acquire(request{timeout, {}, {}});
    }

    [[nodiscard]] std::optional<lease<T>> try_acquire(std::string_view key, duration timeout = {})
    {
        return try_acquire(request{timeout, {}, key});
    }

    [[nodiscard]] std::optional<lease<T>> try_acquire(const request &wanted)
    {
        anypool_lease held;
        anypool_error reason;
        anypool_status status = borrow(wanted, &held, reason);
        if (status == ANYPOOL_TIMEOUT || status == ANYPOOL_TOO_MANY_WAITERS) {
            return std::nullopt;
        }
        check(status, reason);
        return adopt(held);
    }

    void wait_ready(duration timeout = {})
    {
        anypool_error reason;
        check(anypool_wait_ready(native_handle(), detail::timeout_ms(timeout), &reason), reason);
    }

    void resize(std::uint32_t min_idle, std::uint32_t max_size)
    {
        anypool_error reason;
        check(anypool_resize(native_handle(), min_idle, max_size, &reason), reason);
    }

    void set_max_weight(std::int64_t max_weight)
    {
        anypool_error reason;
        check(anypool_set_max_weight(native_handle(), max_weight, &reason), reason);
    }

    void set_key_limits(std::string_view key, std::uint32_t min_idle,
                        std::optional<std::int64_t> max_size = {})
    {
        anypool_error reason;
        check(anypool_set_key_limits(native_handle(), key.data(), key.size(), min_idle,
                                     max_size.value_or(ANYPOOL_DEFAULT), &reason),
              reason);
    }

    void set_items(const std::vector<item<T>> &items)
    {
        anypool_error reason;
        check(anypool_set_items(native_handle(), detail::to_c(items).data(), items.size(), &reason),
              reason);
    }

    void rest(std::string_view key, duration span)
    {
        anypool_error reason;
        check(anypool_rest(native_handle(), key.data(), key.size(), span.ms(), &reason), reason);
    }

    void invalidate()
    {
        check(anypool_invalidate(native_handle()));
    }

    void invalidate(std::string_view key)
    {
        check_keyed(anypool_invalidate_keyed(native_handle(), key.data(), key.size()));
    }

    void refresh()
    {
        check(anypool_refresh(native_handle()));
    }

    void refresh(std::string_view key)
    {
        check_keyed(anypool_refresh_keyed(native_handle(), key.data(), key.size()));
    }

    void evict(duration timeout = {})
    {
        check(anypool_evict(native_handle(), detail::timeout_ms(timeout)));
    }

    [[nodiscard]] anypool_stats stats() const
    {
        anypool_stats now = ANYPOOL_STATS_INIT;
        check(anypool_get_stats(native_handle(), &now));
        return now;
    }

    [[nodiscard]] anypool_stats stats(std::string_view key) const
    {
        anypool_stats now = ANYPOOL_STATS_INIT;
        check_keyed(anypool_get_stats_keyed(native_handle(), key.data(), key.size(), &now));
        return now;
    }

    /* False if something is still out when the timeout ends. */
    bool close(duration timeout = {})
    {
        anypool_status status = anypool_close(native_handle(), detail::timeout_ms(timeout));
        if (status != ANYPOOL_TIMEOUT) {
            check(status);
        }
        return status == ANYPOOL_OK;
    }

    /* For the calls of anypool.h, such as anypool_loop_open. There, each resource is a T *. */
    [[nodiscard]] anypool *native_handle() const noexcept
    {
        return references_[0] ? references_[0]->handle.get() : nullptr;
    }

  private:
    pool(const std::vector<anypool_item> *items, factory<T> given, const options &chosen)
    {
        auto *context = new detail::callbacks<T>{std::move(given), chosen.on_event, log_};
        anypool_factory c_factory = context->to_c();
        anypool_options c_options = detail::to_c(chosen);
        c_options.on_event = chosen.on_event ? detail::callbacks<T>::deliver : nullptr;
        c_options.on_event_context = context;
        anypool *opened = nullptr;
        anypool_error reason;
        check(items ? anypool_open_items(items->data(), items->size(), &c_factory, &c_options,
                                         &opened, &reason)
                    : anypool_open(&c_factory, &c_options, &opened, &reason),
              reason);
        std::shared_ptr<anypool> handle(opened, anypool_free);
        for (auto &reference : references_) {
            reference = std::make_shared<detail::reference>(detail::reference{handle});
        }
    }

    /* With a 'count', 'held' is an array. */
    anypool_status borrow(const request &wanted, anypool_lease *held, anypool_error &reason,
                          std::optional<std::size_t> count = {})
    {
        anypool_request c_request = ANYPOOL_REQUEST_INIT;
        c_request.timeout_ms = detail::timeout_ms(wanted.timeout);
        c_request.head_start_ms = wanted.head_start.ms();
        if (wanted.key) {
            c_request.key = wanted.key->empty() ? "" : wanted.key->data();
            c_request.key_size = wanted.key->size();
        }
        std::vector<anypool_item> among;
        if (wanted.among) {
            among = detail::to_c(*wanted.among);
            among.reserve(1); /* a null pointer would stand for every item */
            c_request.among = among.data();
            c_request.among_count = among.size();
        }
        std::vector<anypool_item> avoid = detail::to_c(wanted.avoid);
        c_request.avoid = avoid.data();
        c_request.avoid_count = avoid.size();
        anypool_item prefer = detail::to_c(wanted.prefer.value_or(""));
        c_request.prefer = wanted.prefer ? &prefer : nullptr;
        c_request.leases = count ? held : nullptr;
        c_request.count = count.value_or(0);
        return anypool_acquire_with(native_handle(), &c_request, count ? nullptr : held, &reason);
    }

    lease<T> adopt(anypool_lease held) noexcept
    {
        return {references_[held.id % references_.size()], held};
    }

    void check(anypool_status status, const anypool_error &reason) const
    {
        if (status != ANYPOOL_OK) {
            detail::fail(status, reason.message, log_ ? log_->find(reason.code) : nullptr);
        }
    }

    /* These two are for the calls that give no message. */
    static void check(anypool_status status)
    {
        if (status != ANYPOOL_OK) {
            throw error(status, anypool_status_name(status));
        }
    }

    static void check_keyed(anypool_status status)
    {
        if (status == ANYPOOL_INVALID_ARGUMENT) {
            throw error(status, "the pool has no keys, or the key is over ANYPOOL_MAX_KEY_SIZE");
        }
        check(status);
    }

    std::shared_ptr<detail::exception_log> log_ = std::make_shared<detail::exception_log>();
    /* Several, so that the leases of different resources do not contend for one count. */
    std::array<std::shared_ptr<const detail::reference>, 16> references_;
};

} // namespace anyp

#endif
