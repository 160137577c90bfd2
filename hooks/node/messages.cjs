// Builds the hook messages that the proxy receives on the driver's own connection.
'use strict';

const { isApplicationFile } = require('./stack.cjs');

const MAX_REPORTED_FRAME_COUNT = 16;

/**
 * Each is called before a statement is written, with the whole stack of the call that has requested it and with an
 * object that identifies the connection, and with the value of `callContext`. It returns a Buffer of further hook
 * messages, or undefined.
 */
const listeners = [];

function buildMessage(kind, fields) {
  const message = Buffer.from(`#\0\0\0\0${[kind, ...fields].join('\0')}\0`);
  message.writeUInt32BE(message.length - 1, 1);
  return message;
}

/** Returns the messages that precede a statement on `connection`. `snapshot` may be null. */
function buildStatementMessages(snapshot, connection) {
  const frames = snapshot?.getFrames() ?? [];
  const fields = frames.filter(({ file }) => isApplicationFile(file)).slice(0, MAX_REPORTED_FRAME_COUNT)
    .flatMap((frame) => [frame.file, frame.line, frame.function]);
  return Buffer.concat([buildMessage('stack', fields), ...listeners.flatMap((listener) => listener(frames, connection, snapshot?.context) ?? [])]);
}

/** Any other server would close the connection on a hook message. */
function isProxyAddress(host, port) {
  return ['127.0.0.1', 'localhost'].includes(host) && String(port) === process.env.PGTANGLE_PROXY_PORT;
}

module.exports = { buildMessage, buildStatementMessages, isProxyAddress, listeners };
