// One shell in a job, kept up across broken connections. caraway/protocol/terminals.py defines the messages.

const INPUT = 0;
const RESIZE = 2;
const SEEN = 4;
const OUTPUT = 16;
const EXIT = 18;
const POSITION = 19;
const MOST_DATA = 128 << 10;
const INPUT_WINDOW = 2 << 20;

// The command waits once this much of its output is not yet drawn. So a flood cannot freeze the page, or delay Ctrl-C.
const OUTPUT_WINDOW = 128 << 10;
const OPEN_TIMEOUT_MS = 20000; // longer than the server waits for an agent
const LONGEST_PAUSE_MS = 3000;
const TOO_MANY = 429;

const decoder = new TextDecoder();

function concatenate(first, second) {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}

// `listener` has these methods:
//   size()              the screen's { rows, columns }
//   output(bytes, done) draw the bytes, then call done
//   skipped()           some output is no longer kept, and will not come
//   opened(), interrupted(cause)
//   exited(code, reason), refused(status, reason)   no further connection is tried
export class Session {
  #address;
  #listener;
  #socket = null;
  #timer;
  #failures = 0;
  #isOpen = false; // the agent has answered on this connection
  #received = 0; // offsets in the output
  #drawn = 0;
  #acknowledged = 0;
  #replayEnd = null; // of the output that was there before this page
  #input = new Uint8Array(); // what the agent has not acknowledged
  #inputOffset = null; // of the first byte of that. Only the agent knows what earlier pages sent
  #inputSent = 0; // how much of it has gone over this connection

  constructor(address, id, mustExist, listener) {
    this.#address = address;
    this.#listener = listener;
    this.id = id;
    this.mustExist = mustExist;
  }

  get isReplaying() {
    return this.#drawn < this.#replayEnd;
  }

  // Drops the present connection, if there is one. No input or output is lost by that.
  connect() {
    this.disconnect();
    const socket = (this.#socket = new WebSocket(this.#address));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => socket.send(JSON.stringify(this.#request()));
    socket.onmessage = ({ data }) => (typeof data === "string" ? this.#onText(data) : this.#onBinary(data));
    socket.onclose = () => this.#retry();
    this.#timer = setTimeout(() => this.#retry(), OPEN_TIMEOUT_MS);
  }

  disconnect() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = null;
    this.#isOpen = false;
  }

  type(bytes) {
    this.#input = concatenate(this.#input, bytes);
    this.#sendInput();
  }

  resize({ rows, columns }) {
    const size = new DataView(new ArrayBuffer(4));
    size.setUint16(0, rows);
    size.setUint16(2, columns);
    this.#send(RESIZE, new Uint8Array(size.buffer));
  }

  #request() {
    const { id: session, mustExist: must_exist } = this;
    return { session, must_exist, offset: this.#received, window: OUTPUT_WINDOW, ...this.#listener.size() };
  }

  #retry(cause = "") {
    this.disconnect();
    const pause = Math.min(100 * 2 ** this.#failures++, LONGEST_PAUSE_MS) * (1 + Math.random() / 4);
    this.#timer = setTimeout(() => this.connect(), pause);
    this.#listener.interrupted(cause);
  }

  #send(kind, body) {
    if (this.#isOpen) this.#socket.send(concatenate([kind], body));
  }

  #sendInput() {
    const end = Math.min(this.#input.length, INPUT_WINDOW);
    while (this.#isOpen && this.#inputSent < end) {
      const piece = this.#input.subarray(this.#inputSent, Math.min(end, this.#inputSent + MOST_DATA));
      this.#send(INPUT, piece);
      this.#inputSent += piece.length;
    }
  }

  #sendSeen() {
    const offset = new DataView(new ArrayBuffer(8));
    offset.setBigUint64(0, BigInt(this.#drawn));
    this.#send(SEEN, new Uint8Array(offset.buffer));
    this.#acknowledged = this.#drawn;
  }

  #onText(text) {
    const { error, status } = JSON.parse(text);
    if (!error) return;
    if (status === TOO_MANY || status >= 500) {
      this.#retry(error);
    } else {
      this.disconnect();
      this.#listener.refused(status, error);
    }
  }

  #onBinary(message) {
    if (!message.byteLength) return;
    const fields = new DataView(message);
    const body = new Uint8Array(message, 1);
    // A NOTICE is left out: the page shows the same warning, with its buttons
    switch (fields.getUint8(0)) {
      case OUTPUT:
        return this.#onOutput(body);
      case POSITION:
        return this.#onPosition(...[1, 9, 17].map((at) => Number(fields.getBigUint64(at))));
      case EXIT: {
        const { code, reason } = JSON.parse(decoder.decode(body));
        this.disconnect();
        return this.#listener.exited(code, reason);
      }
    }
  }

  #onOutput(bytes) {
    const end = (this.#received += bytes.length);
    this.#listener.output(bytes, () => {
      this.#drawn = Math.max(this.#drawn, end);
      if (this.#drawn - this.#acknowledged >= OUTPUT_WINDOW / 4) this.#sendSeen();
    });
  }

  #onPosition(outputOffset, inputOffset, replayEnd) {
    this.#replayEnd ??= replayEnd;
    const taken = inputOffset - (this.#inputOffset ?? inputOffset);
    this.#inputOffset = inputOffset;
    this.#input = this.#input.subarray(taken);
    this.#inputSent = this.#isOpen ? this.#inputSent - taken : 0;
    if (!this.#isOpen) this.#onOpened(outputOffset);
    this.#sendInput();
  }

  #onOpened(outputOffset) {
    clearTimeout(this.#timer);
    this.#isOpen = this.mustExist = true;
    this.#failures = 0;
    this.resize(this.#listener.size()); // it may have changed since the request
    if (outputOffset > this.#received) this.#listener.skipped();
    this.#received = this.#acknowledged = outputOffset;
    this.#listener.opened();
  }
}
