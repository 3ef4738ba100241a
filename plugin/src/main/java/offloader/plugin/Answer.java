package offloader.plugin;

import io.netty.buffer.ByteBuf;

/** A whole HTTP response. Whoever receives it releases the body. */
record Answer(int status, ByteBuf body) {
}
