/* SPDX-License-Identifier: Apache-2.0 */
/* A plugin in C++14: a stream over the handshake's socket, with the kit's own diagnostics. */
#include <kit_diag.h>
#include <kit_stream.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <new>

namespace
{

struct state {
    std::mutex lock;
    bool is_armed = true, wants_room = false;
    std::array<uint8_t, 65536> inbox;
};

struct channel {
    kit_channel kit;
    state *own;
};

state &state_of(kit_channel *kit)
{
    return *reinterpret_cast<channel *>(kit)->own;
}

ssize_t outcome(ssize_t bytes)
{
    return bytes >= 0 ? bytes : errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

void change_watch(kit_channel *kit, bool state::*flag, bool value)
{
    state &own = state_of(kit);
    const std::lock_guard<std::mutex> guard(own.lock);

    own.*flag = value;
    const uint32_t events = own.wants_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (!kit_watch_change(kit->endpoint, &kit->socket, own.is_armed ? events : 0))
        shutdown(kit->socket.fd, SHUT_RDWR);
}

const kit_carrier carrier = [] {
    kit_carrier made{};
    made.send = [](kit_channel *kit, const iovec *parts, size_t count) {
        msghdr message{};
        message.msg_iov = const_cast<iovec *>(parts);
        message.msg_iovlen = count;
        return outcome(sendmsg(kit->socket.fd, &message, MSG_NOSIGNAL));
    };
    made.peek = [](kit_channel *kit, const uint8_t **data) {
        auto &inbox = state_of(kit).inbox;
        const ssize_t bytes = recv(kit->socket.fd, inbox.data(), inbox.size(), 0);
        *data = inbox.data();
        return bytes == 0 ? -EPIPE : outcome(bytes);
    };
    made.want_room = [](kit_channel *kit, bool wanted) { change_watch(kit, &state::wants_room, wanted); };
    made.arm = [](kit_channel *kit, bool on) { change_watch(kit, &state::is_armed, on); };
    return made;
}();

const kit_diag_backend diag{};

const kit_plugin plugin = [] {
    kit_plugin made{};
    made.name = "acme";
    made.protocols[0] = static_cast<CommProtocol>(1042);
    made.protocol_count = 1;
    made.channel_bytes = sizeof(channel);
    made.list_devices = kit_list_interfaces;
    made.channel_init = [](kit_channel *kit, const HcommChannelDesc *) {
        state *own = reinterpret_cast<channel *>(kit)->own = new (std::nothrow) state;
        return own != nullptr ? 0 : KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    };
    made.channel_fini = [](kit_channel *kit) { delete reinterpret_cast<channel *>(kit)->own; };
    made.stream = &carrier;
    made.diag = &diag;
    return made;
}();

} // namespace

KIT_EXPORT_PLUGIN(plugin);
