// Requests to the service. Paths are relative, so that a proxy may serve us under any prefix.

const READING_SECONDS = 4;
// The service itself waits up to 10 s for the controller.
const COMMAND_SECONDS = 15;

// The service, or a proxy before it, has answered with an error.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const keepToken = (token) => sessionStorage.setItem("token", token);

export function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) keepToken(token);
  history.replaceState(null, "", location.pathname);
}

// A switch's id has 64 bits, and a number holds only 53.
function keepLongIntegers(key, value, context) {
  const isTooLong = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isTooLong && context ? context.source : value;
}

async function request(path, seconds, options = {}) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${encodeURIComponent(token)}`;
  const signal = AbortSignal.timeout(seconds * 1000);
  let reply, body;
  try {
    reply = await fetch(`api/v1/${path}`, { ...options, headers, signal });
    body = await reply.blob();
  } catch {
    const fault = signal.aborted ? `has not answered in ${seconds} s` : "cannot be reached";
    throw new Error(`the service ${fault}`);
  }
  if (reply.ok) return body;
  if (body.type === "application/json") throw new Refusal(reply.status, (await parse(body)).detail);
  throw new Error(`the service cannot be reached (HTTP ${reply.status})`);
}

const parse = async (body) => JSON.parse(await body.text(), keepLongIntegers);

export const readFile = (path) => request(path, READING_SECONDS);

export async function read(path, query = {}) {
  return parse(await readFile(`${path}?${new URLSearchParams(query)}`));
}

export async function command(method, path, body = undefined) {
  try {
    return parse(await request(path, COMMAND_SECONDS, { method, body: JSON.stringify(body) }));
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Error(`${error.message}, so it is not known whether this was done`);
  }
}
