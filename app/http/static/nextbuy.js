/* Nextbuy's browser client. Load it from your Nextbuy server:
 *
 *   <script src="https://recs.example.com/nextbuy.js"></script>
 *
 * A visitor is a guest until the page calls nextbuy.login(), and again after nextbuy.reset().
 */
(() => {
  "use strict";
  const server = new URL(".", document.currentScript.src);
  const GUEST = `nextbuy guest ${server}`;
  const LOGOUTS = `nextbuy logouts ${server}`;
  const EARLY_MS = 5000; // replace a token just before it expires, not just after

  // Where storage is blocked, a guest lasts for one page.
  const memory = {};
  const load = (name) => {
    try { return JSON.parse(localStorage.getItem(name)); } catch { return memory[name] ?? null; }
  };
  const save = (name, value) => {
    try { localStorage.setItem(name, JSON.stringify(value)); } catch { memory[name] = value; }
  };

  let account = null; // kept in memory alone, so it never outlives the page
  let opening = null; // calls made together share one new token

  async function send(path, token, body) {
    const response = await fetch(new URL(path, server), {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: body && JSON.stringify(body),
      keepalive: path === "events", // a click's event must survive the navigation it causes
    });
    if (response.ok) return response.json();
    const error = new Error(`Nextbuy answered ${response.status}: ${await response.text()}`);
    throw Object.assign(error, { status: response.status });
  }

  const timed = (grant) => ({ ...grant, until: Date.now() + grant.expires_in * 1000 - EARLY_MS });
  const unlessRefused = (error) => { if (error.status !== 401) throw error; };

  async function openGuest(previous) {
    const logouts = load(LOGOUTS);
    const renewed = previous && (await send("tokens/renew", previous.token, {}).catch(unlessRefused));
    const guest = timed(renewed || (await send("tokens/guest", null, {})));
    if (logouts === load(LOGOUTS)) save(GUEST, guest);
    return guest;
  }

  async function session(refusedToken) {
    if (account && account.logouts !== load(LOGOUTS)) account = null; // another tab logged out
    const owner = account;
    const current = owner ? owner.session : load(GUEST);
    if (current && current.token !== refusedToken && current.until > Date.now()) return current;
    if (owner) {
      owner.opening ??= (async () => timed(await owner.getToken()))().finally(() => (owner.opening = null));
      return (owner.session = await owner.opening);
    }
    return (opening ??= openGuest(current).finally(() => (opening = null)));
  }

  async function call(describe) {
    const attempt = ({ user_id, token }) => {
      const [path, body] = describe(user_id);
      return send(path, token, body);
    };
    const first = await session();
    return (await attempt(first).catch(unlessRefused)) ?? attempt(await session(first.token));
  }

  function shelfRequest(kind, userId, options) {
    if (kind === "rerank" || options.item_ids) return [kind, options];
    const { item_id: itemId, ...rules } = options;
    const user = encodeURIComponent(userId);
    const path = {
      recommend: `recommend/${user}`,
      "recently-viewed": `users/${user}/recently-viewed`,
      "buy-again": `users/${user}/buy-again`,
      trending: "trending",
    }[kind] ?? `items/${encodeURIComponent(itemId)}/${kind}`;
    const pairs = Object.entries(rules).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
    return [`${path}?${new URLSearchParams(pairs)}`];
  }

  window.nextbuy = {
    /** Record that this shopper did `event` ("view", "cart", ...) to an item. */
    track: (event, itemId, details = {}) =>
      call((userId) => ["events", { ...details, user_id: userId, item_id: itemId, event }]),

    /** A list: recommend, trending, recently-viewed, buy-again, similar, bought-together or rerank. */
    shelf: (kind = "recommend", options = {}) => call((userId) => shelfRequest(kind, userId, options)),

    /** The guest id for your backend to merge at login, or null if this visitor has none. */
    guestId: () => load(GUEST)?.user_id ?? null,

    /** Act as an account on this page. `getToken` resolves to your backend's reply from POST /tokens. */
    login(getToken) {
      account = { getToken, logouts: load(LOGOUTS) };
    },

    /** At logout: forget the account and the guest, in every tab. */
    reset() {
      account = opening = null;
      save(GUEST, null);
      save(LOGOUTS, load(LOGOUTS) + 1);
    },
  };
})();
