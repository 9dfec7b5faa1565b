// Polls the page's own address for JSON, and keeps the history itself: the server keeps none.
// Whatever comes from there is only ever set as text.

const POLL_EVERY = 1; // These are all seconds.
const GIVE_UP_AFTER = 5;
const STALE_AFTER = 10;
const FORGET_AFTER = 60;
const OLD_AFTER = 60;
const RATE_OVER = 5;
const WINDOWS = [30, 60, 120, 300, 600];

// The chart's own units. Resources lie below the cap, and waiters above it, squeezed if need be.
const WIDTH = 1000;
const FLOOR = 100;
const CAP = 30;

const MOST_MEMBERS = 8; // These are rows of a card.
const MOST_ITEMS = 16;
const MOST_LEASES = 5;
const MOST_ERRORS = 32;

const LEVELS = ["ok", "warning", "critical"];
const FAULTS = ["invalid", "discarded", "leaked"];
const ITEM_STATES = ["resting", "failing", "slow"];
const LABELLED_BOUNDS = [0.001, 0.01, 0.1, 1, 10];

// --- Words ---

const whole = (number) => Math.round(number).toLocaleString("en");
const short = new Intl.NumberFormat("en", { notation: "compact" }).format;
const rough = (number) => (number < 10 ? String(+number.toFixed(1)) : whole(number));
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A weight has no unit, and past 2 ** 53 it arrives rounded, so a large one gets an SI prefix. */
function weight(number) {
  if (number < 1e6) return whole(number);
  const rounded = Number(number.toPrecision(3));
  const thousands = Math.floor((String(rounded).length - 1) / 3);
  return `${+(rounded / 1000 ** thousands).toPrecision(3)}${"MGTPE"[thousands - 2]}`;
}

function span(seconds) {
  if (seconds < 1) return `${rough(seconds * 1000)} ms`;
  if (seconds < 120) return `${rough(seconds)} s`;
  if (seconds < 7200) return `${rough(seconds / 60)} min`;
  return seconds < 172800 ? `${rough(seconds / 3600)} h` : `${rough(seconds / 86400)} days`;
}

const ago = (seconds) => (seconds < 1 ? "just now" : `${span(Math.round(seconds))} ago`);

// --- Elements. They are changed in place, so that a selection outlasts a poll. ---

const find = (selector, within = document) => within.querySelector(selector);
const stamp = (template) => find(`template#${template}`).content.firstElementChild.cloneNode(true);

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function list(parent, template, items, fill) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  while (parent.children.length < items.length) parent.append(stamp(template));
  items.forEach((item, index) => fill(parent.children[index], item, index));
}

// --- One pool from its members: the pools of one name, in every process ---

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const severity = (pool) => LEVELS.indexOf(pool.health.level);

/** Adds up numbers wherever they are, so a new field of the stats needs nothing here. */
function addUp(values) {
  const present = values.filter((value) => value !== null && value !== undefined);
  const [first = null] = present;
  if (typeof first === "number") return sum(present);
  if (typeof first === "boolean") return present.includes(true);
  if (first === null || typeof first === "string") return first;
  if (Array.isArray(first)) {
    const countAt = (index) => sum(present.map((buckets) => buckets[index].count));
    return first.map((bucket, index) => ({ ...bucket, count: countAt(index) }));
  }
  const entry = (field) => [field, addUp(present.map((one) => one[field]))];
  return Object.fromEntries(Object.keys(first).map(entry));
}

/** The rows of one of the members' lists, each with the label of its process. */
const rowsOf = (members, field) =>
  members.flatMap((member) => member[field].map((row) => ({ ...row, where: member.where })));

function mergeStats(members, totals) {
  const anyOpen = members.some((member) => !member.closed);
  // A closed pool's limits would be added to those of its replacement.
  const counted = ({ closed, stats }) =>
    closed && anyOpen ? { ...stats, max_size: 0, max_weight: null } : stats;
  return { ...addUp(members.map(counted)), ...totals };
}

function mergeErrors(members) {
  const merged = new Map();
  for (const error of rowsOf(members, "errors").sort((a, b) => a.ago - b.ago)) {
    // A timeout's message has the counts of its own moment. Old repeats get a line of their own.
    const key = `${error.ago > OLD_AFTER} ${error.kind === "timeout" || error.message}`;
    merged.set(key, [...(merged.get(key) ?? []), error]);
  }
  return [...merged.values()].slice(0, MOST_ERRORS).map((repeats) => {
    const count = new Set(repeats.map((error) => error.where)).size;
    const where = count > 1 ? `${count} processes` : repeats[0].where;
    return { ...repeats[0], where, times: sum(repeats.map((error) => error.times)) };
  });
}

function mergeCap(members) {
  const cap = members.find((member) => member.global_cap)?.global_cap;
  if (!cap) return null;
  const same = members.filter((member) => member.global_cap?.name === cap.name);
  const isOwn = ({ host, pid, pool }) =>
    same.some((member) => member.host === host && member.pid === pid && member.name === pool);
  return {
    ...cap,
    own_held: Math.min(cap.held, sum(same.map((member) => member.global_cap.own_held))),
    holders: cap.holders.map((holder) => ({ ...holder, own: isOwn(holder) })),
  };
}

const statesOf = (item) => ITEM_STATES.filter((state) => item[state]);

/** One item, from its row in each member. A state becomes the number of members that see it. */
function mergeItem(rows, leases) {
  const total = (field) => sum(rows.map((row) => Number(row[field])));
  const rests = rows.map((row) => row.rests_for ?? Infinity).filter(Boolean);
  return {
    ...rows[0],
    members: rows.length,
    borrowers: total("borrowers"),
    acquired: total("acquired"),
    recent_fraction: sum(rows.map((row) => row.recent_fraction * row.leases)) / (leases || 1),
    rests_for: Math.min(...rests),
    resting: rests.length,
    failing: total("failing"),
    slow: total("slow"),
  };
}

function mergeItems(members) {
  const owners = members.filter((member) => member.items);
  if (!owners.length) return null;
  const byName = new Map();
  for (const { items, stats } of owners) {
    const seen = [];
    for (const item of items.listed) {
      const name = item.name || `item ${item.position}`;
      // describe_key may give two items one name.
      const key = `${seen.filter((other) => other === name).length} ${name}`;
      seen.push(name);
      byName.set(key, [...(byName.get(key) ?? []), { ...item, name, leases: stats.acquired }]);
    }
  }
  const leases = sum(owners.map(({ stats }) => stats.acquired));
  const rows = [...byName.values()].map((own) => mergeItem(own, leases));
  rows.sort((a, b) => statesOf(b).length - statesOf(a).length);
  // A member may have more than it lists, and the members may see different items in a state.
  const count = (state) =>
    Math.max(rows.filter((row) => row[state]).length, ...owners.map(({ stats }) => stats[state]));
  return {
    ...Object.fromEntries(ITEM_STATES.map((state) => [state, count(state)])),
    total: Math.max(rows.length, ...owners.map(({ items }) => items.total)),
    listed: rows.slice(0, MOST_ITEMS).sort((a, b) => a.position - b.position),
  };
}

function mergeHealth([worst, ...others], { in_use, max_size }) {
  const { level, message } = worst.health;
  if (level !== "ok" && worst.where) return { level, message: `In ${worst.where}: ${message}` };
  if (level !== "ok" || !others.length) return worst.health;
  return { level: "ok", message: `All is well: ${whole(in_use)} of ${whole(max_size)} in use.` };
}

/** A field that is not named here is that of the worst member. */
function merge(members, totals) {
  // A leak is often one process's alone, and must not hide behind a trouble that all share.
  const leaks = (member) => member.leases.some((lease) => lease.overdue);
  members.sort((a, b) => severity(b) - severity(a) || leaks(b) - leaks(a));
  const stats = mergeStats(members, totals);
  const leases = rowsOf(members, "leases").sort((a, b) => b.held - a.held);
  return {
    ...members[0],
    members,
    stats,
    health: mergeHealth(members, stats),
    leases: leases.slice(0, MOST_LEASES),
    errors: mergeErrors(members),
    items: mergeItems(members),
    global_cap: mergeCap(members),
  };
}

// --- The chart ---

/** The samples in unbroken runs: where the page heard nothing, it draws nothing. */
function runsOf(samples) {
  const runs = [];
  samples.forEach((sample, index) => {
    if (index === 0 || sample.at - samples[index - 1].at > STALE_AFTER) runs.push([]);
    runs.at(-1).push(sample);
  });
  return runs;
}

function drawChart(card, samples, now, pointer) {
  const seconds = WINDOWS.find((one) => one >= now - samples[0].at) ?? WINDOWS.at(-1);
  const most = (field) => Math.max(...samples.map((sample) => sample[field]));
  const cap = samples.at(-1).max_size;
  // Under a cap that is never approached, all else would be a flat line.
  const top = Math.max(1, most("size"), Math.min(most("max_size"), Math.max(50, 4 * most("size"))));
  const queue = most("waiting");
  const x = (sample) => (WIDTH * (1 - (now - sample.at) / seconds)).toFixed(1);
  const below = (count) => FLOOR - ((FLOOR - CAP) * count) / top;
  const above = (count) => CAP - count * Math.min(CAP / (queue || 1), (FLOOR - CAP) / top);

  const runs = runsOf(samples);
  const points = (run, y) => run.map((sample) => `${x(sample)} ${y(sample).toFixed(1)}`).join("L");
  const draw = (name, path) => find(`path.${name}`, card).setAttribute("d", path);
  const area = (name, base, y) =>
    draw(name, runs.map((run) => `M${x(run[0])} ${base}L${points(run, y)}V${base}Z`).join(""));
  area("pending", FLOOR, (sample) => below(sample.size));
  area("idle", FLOOR, (sample) => below(sample.in_use + sample.idle));
  area("in-use", FLOOR, (sample) => below(sample.in_use));
  area("waiting", CAP, (sample) => above(sample.waiting));
  const capLine = (sample) => below(Math.min(sample.max_size, top));
  draw("cap", cap > top ? "" : `M0 ${capLine(samples[0])}L${points(samples, capLine)}H${WIDTH}`);

  const capLabel = find(".cap-label", card);
  write(capLabel, cap > top ? `${short(top)} of ${short(cap)}` : `cap ${short(cap)}`);
  capLabel.hidden = cap === 0; // an empty list of items, where the label would cover the zero
  capLabel.style.top = `${capLine(samples.at(-1))}%`;
  const queueLabel = find(".queue-top", card);
  write(queueLabel, queue ? `+${short(queue)}` : "");
  queueLabel.style.top = `${Math.min(above(queue), CAP / 2)}%`;
  write(find(".start", card), ago(seconds));
  write(find(".middle", card), ago(seconds / 2));

  const pointedAt = now - (1 - (pointer ?? 1)) * seconds;
  const shown = samples.findLast((sample) => sample.at <= pointedAt) ?? samples[0];
  draw("cursor", pointer === null ? "" : `M${x(shown)} 0V${FLOOR}`);
  showLegend(card, shown, samples);
}

function showLegend(card, sample, samples) {
  const { in_use, idle, waiting, size } = sample;
  const counts = { "in-use": in_use, idle, pending: size - in_use - idle, waiting };
  for (const [name, count] of Object.entries(counts)) {
    write(find(`.legend .${name} b`, card), whole(count));
  }
  const earlier = samples.findLast((one) => one.at <= sample.at - RATE_OVER) ?? samples[0];
  const rate = Math.max(0, sample.acquired - earlier.acquired) / (sample.at - earlier.at);
  const notes = [];
  if (sample.spares_target) notes.push(`${plural(sample.spares_target, "spare")} wanted`);
  if (earlier !== sample) notes.push(`${rough(rate)} leases/s`);
  write(find(".rate", card), notes.join(" · "));
}

// --- The rest of a pool's card ---

function showWaits(section, stats) {
  const { waited, timeouts, rejected, wait_histogram: buckets } = stats;
  const mean = `${whole(waited)}, of ${span(stats.wait_time / waited)} on average`;
  write(find("h3 span", section), waited ? mean : "none");
  const ends = [plural(stats.acquired, "lease"), plural(timeouts, "timeout")];
  if (rejected) ends.push(`${whole(rejected)} refused`);
  write(find(".summary", section), ends.join(", "));

  const tallest = Math.max(1, ...buckets.map((bucket) => bucket.count));
  list(find(".bars", section), "bar", buckets, (bar, { up_to, count }, index) => {
    const range = up_to ? `up to ${span(up_to)}` : `over ${span(buckets[index - 1].up_to)}`;
    bar.title = `${plural(count, "wait")} of ${range}`;
    find("i", bar).style.height = count ? `max(2px, ${(100 * count) / tallest}%)` : "0";
    write(find("span", bar), LABELLED_BOUNDS.includes(up_to) ? span(up_to) : "");
  });
}

function showDestroyed(section, stats) {
  const failed = stats.create_failures ? `, ${whole(stats.create_failures)} failed` : "";
  write(find("h3 span", section), stats.destroyed ? whole(stats.destroyed) : "none");
  write(find(".summary", section), `${whole(stats.created)} created${failed}`);
  const reasons = Object.entries(stats.destroyed_by).filter(([, count]) => count);
  reasons.sort((a, b) => b[1] - a[1]);
  list(find("ul", section), "reason", reasons, (row, [reason, count]) => {
    row.classList.toggle("fault", FAULTS.includes(reason));
    write(find("span", row), reason);
    write(find("b", row), whole(count));
    find("i", row).style.width = `${(100 * count) / reasons[0][1]}%`;
  });
}

function fillMeter(meter, parts, limit) {
  const total = sum(parts);
  parts.forEach((part, index) => {
    meter.children[index].style.width = `${(100 * part) / Math.max(total, limit)}%`;
  });
}

function showUse(row, { in_use, idle, size, max_size }) {
  fillMeter(find(".meter", row), [in_use, idle, size - in_use - idle], max_size);
  write(find(".use", row), `${whole(in_use)} of ${whole(max_size)} in use`);
}

function showMember(row, { host, pid, health, stats }) {
  row.dataset.level = health.level;
  write(find("bdi", row), `${host}, pid ${pid}`);
  showUse(row, stats);
  const isWell = health.message.startsWith("All is well"); // which would only repeat the meter
  write(find(".summary", row), isWell ? plural(stats.acquired, "lease") : health.message);
}

function showMembers(section, members) {
  const count = new Set(members.map((member) => member.process)).size;
  const unwell = members.filter(severity).length;
  const counts = [whole(count)];
  if (members.length > count) counts.push(`with ${plural(members.length, "pool")} of this name`);
  if (unwell) counts.push(`${whole(unwell)} in trouble`);
  if (members.length > MOST_MEMBERS) counts.push(`${MOST_MEMBERS} shown`);
  write(find("h3 span", section), counts.join(", "));
  list(find("ul", section), "member", members.slice(0, MOST_MEMBERS), showMember);
}

function showKey(row, key) {
  const { idle, waiting } = key;
  write(find("bdi", row), key.text || `key ${key.number}`);
  write(find("b", row), key.failing ? "failing" : "");
  showUse(row, key);
  const notes = [
    waiting && `${whole(waiting)} waiting`,
    idle && `${whole(idle)} idle`,
    key.min_idle && `min_idle ${whole(key.min_idle)}`,
    key.weight && `weight ${weight(key.weight)}`,
    plural(key.acquired, "lease"),
  ];
  write(find(".summary", row), notes.filter(Boolean).join(" · "));
}

/** Of one member, since each numbers its keys in its own way. */
function showKeys(section, { keys: { known, failing, listed }, stats, where }) {
  const counts = [where ? `${whole(known)} in ${where}` : whole(known)];
  if (failing) counts.push(`${whole(failing)} failing`);
  if (listed.length < known) counts.push(`${listed.length} shown`);
  write(find("h3 span", section), counts.join(", "));
  list(find("ul", section), "key", listed, showKey);

  const budget = find(".budget", section);
  budget.hidden = stats.max_weight === null;
  if (budget.hidden) return;
  write(find("span", budget), `Weight ${weight(stats.weight)} of ${weight(stats.max_weight)}`);
  fillMeter(find(".meter", budget), [stats.weight], stats.max_weight);
}

function showItem(row, item) {
  const rest = item.rests_for === Infinity ? "good" : span(item.rests_for);
  const words = (state) =>
    (state === "resting" ? `resting for ${rest}` : state) +
    (item[state] < item.members ? ` in ${item[state]} of ${item.members} pools` : "");
  row.dataset.level = item.failing ? "critical" : "warning";
  write(find("bdi", row), item.name);
  fillMeter(find(".meter", row), [item.recent_fraction], 1);
  write(find(".use", row), `${rough(100 * item.recent_fraction)}% of the load`);
  write(find("b", row), statesOf(item).map(words).join(", "));
  const notes = [plural(item.borrowers, "borrower"), plural(item.acquired, "lease")];
  write(find(".summary span", row), notes.join(" · "));
}

function showItems(section, items) {
  const { total, listed } = items;
  const counts = statesOf(items).map((state) => `${whole(items[state])} ${state}`);
  if (listed.length < total) counts.push(`${listed.length} shown`);
  write(find("h3 span", section), [whole(total), ...counts].join(", "));
  list(find("ul", section), "item", listed, showItem);
}

function showHolder(row, holder, cap) {
  row.classList.toggle("own", holder.own);
  write(find(".host", row), holder.host);
  write(find("code", row), `pid ${holder.pid}`);
  write(find(".pool", row), holder.pool);
  fillMeter(find(".meter", row), [holder.held], cap.limit ?? cap.held);
  write(find(".use", row), `${whole(holder.held)} held`);
  const notes = [
    holder.own && "this pool",
    holder.waiting && `waits for ${whole(holder.waiting)}`,
    holder.limit !== cap.limit &&
      (holder.limit === null ? "it has no limit" : `its limit is ${whole(holder.limit)}`),
  ];
  write(find(".summary", row), notes.filter(Boolean).join(" · "));
}

function showCap(section, cap) {
  const { holders, members, held, own_held, limit } = cap;
  write(find("h3 bdi", section), cap.name);
  const counts = [limit === null ? `${whole(held)} held` : `${whole(held)} of ${whole(limit)} held`];
  if (cap.waiting) counts.push(`${whole(cap.waiting)} waited for`);
  counts.push(plural(members, "pool"));
  if (holders.length < members) counts.push(`${holders.length} shown`);
  const size = limit === null ? "no limit" : plural(limit, "permit");
  write(find(".budget span", section), members ? counts.join(", ") : size);
  const meter = find(".budget .meter", section);
  meter.hidden = limit === null;
  fillMeter(meter, [own_held, held - own_held], limit ?? held);
  find(".trouble", section).hidden = !cap.trouble;
  list(find("ul", section), "holder", holders, (row, holder) => showHolder(row, holder, cap));
}

function showLease(row, lease) {
  row.classList.toggle("overdue", lease.overdue);
  write(find("b", row), span(lease.held));
  write(find("bdi", row), lease.holder);
  write(find("code", row), lease.site ?? "");
  write(find("small", row), lease.where);
}

function showError(row, error) {
  row.classList.toggle("old", error.ago > OLD_AFTER);
  write(find("time", row), ago(error.ago));
  write(find("bdi", row), error.message);
  write(find("b", row), error.times > 1 ? `×${whole(error.times)}` : "");
  write(find("small", row), error.where);
}

class PoolView {
  #card = stamp("pool");
  #link = stamp("link");
  #samples = [];
  #mostRows = { lease: 1, key: 1, item: 1, holder: 1, member: 1 };
  #acquiredBy = new Map();
  #pointer = null; // how far across the chart it is, from 0 to 1

  constructor(name) {
    this.#card.id = `pool-${encodeURIComponent(name)}`;
    this.#link.href = `#${this.#card.id}`;
    const chart = find("svg", this.#card);
    chart.onpointermove = (event) => this.#point(event.offsetX / chart.clientWidth);
    chart.onpointerleave = () => this.#point(null);
    find("main").append(this.#card);
    find("nav").append(this.#link);
  }

  #point(pointer) {
    this.#pointer = pointer;
    this.#drawChart();
  }

  #drawChart() {
    drawChart(this.#card, this.#samples, this.#samples.at(-1).at, this.#pointer);
  }

  /** A list never shrinks, or the page would jump at every poll. */
  #keepRows(kind, count) {
    this.#mostRows[kind] = Math.max(this.#mostRows[kind], count);
    this.#card.style.setProperty(`--${kind}-rows`, this.#mostRows[kind]);
  }

  /** Leases since the page was opened. A sum of the members' totals would jump as they change. */
  #countLeases(members) {
    const before = this.#acquiredBy;
    const entry = ({ host, pid, id, stats }) => [`${host} ${pid} ${id}`, stats.acquired];
    this.#acquiredBy = new Map(members.map(entry));
    const grown = [...this.#acquiredBy].map(([key, count]) => count - (before.get(key) ?? count));
    return (this.#samples.at(-1)?.acquired ?? 0) + Math.max(0, sum(grown));
  }

  update(members, totals, now) {
    const card = this.#card;
    const pool = merge(members, totals);
    const { size, idle, in_use, waiting, max_size, spares_target } = pool.stats;
    const acquired = totals?.acquired ?? this.#countLeases(members);
    this.#samples = this.#samples.filter((sample) => now - sample.at <= WINDOWS.at(-1));
    this.#samples.push({ at: now, size, idle, in_use, waiting, max_size, acquired, spares_target });
    const stale = members.every((member) => member.silence > STALE_AFTER);
    for (const element of [card, this.#link]) element.classList.toggle("stale", stale);
    write(find(".kind", card), pool.kind);
    this.level = card.dataset.level = this.#link.dataset.level = pool.health.level;
    write(find("bdi", this.#link), pool.name);
    write(find(".name", card), pool.name);
    write(find(".health", card), pool.health.message);
    this.#drawChart();
    showWaits(find(".waits", card), pool.stats);
    showDestroyed(find(".destroyed", card), pool.stats);
    find(".processes", card).hidden = members.length === 1 && !pool.where;
    showMembers(find(".processes", card), pool.members);
    this.#keepRows("member", Math.min(members.length, MOST_MEMBERS));
    list(find(".leases ul", card), "lease", pool.leases, showLease);
    this.#keepRows("lease", pool.leases.length);
    find(".permits", card).hidden = !pool.global_cap;
    if (pool.global_cap) {
      showCap(find(".permits", card), pool.global_cap);
      this.#keepRows("holder", pool.global_cap.holders.length);
    }
    find(".keys", card).hidden = !pool.keys;
    if (pool.keys) {
      showKeys(find(".keys", card), members[0]);
      this.#keepRows("key", pool.keys.listed.length);
    }
    find(".items", card).hidden = !pool.items;
    if (pool.items) {
      showItems(find(".items", card), pool.items);
      this.#keepRows("item", pool.items.listed.length);
    }
    list(find(".errors ul", card), "error", pool.errors, showError);
  }

  remove() {
    this.#card.remove();
    this.#link.remove();
  }
}

// --- The page. Behind a server with several workers, each answer may be another process's. ---

const views = new Map();
const answers = new Map();

/** Without a directory, each process's latest answer. `silence` is the age of its figures. */
function processesIn(report, now) {
  if (report.totals) {
    return report.processes.map((process) => ({ ...process, silence: report.time - process.time }));
  }
  answers.set(`${report.host} ${report.pid}`, { ...report, heardAt: now });
  for (const [key, answer] of answers) {
    answer.silence = now - answer.heardAt;
    if (answer.silence > FORGET_AFTER) answers.delete(key);
  }
  return [...answers.values()];
}

function membersByName(processes, arePublishing) {
  const onSeveralHosts = processes.some(({ host }) => host !== processes[0].host);
  const byName = new Map();
  for (const { host, pid, silence, pools } of processes) {
    const label = onSeveralHosts ? `${host}, pid ${pid}` : `pid ${pid}`;
    const where = arePublishing || processes.length > 1 ? label : "";
    for (const pool of pools) {
      const member = { ...pool, host, pid, silence, where, process: label };
      if (arePublishing && silence > STALE_AFTER && !severity(pool)) {
        const message = `It has published nothing for ${span(silence)}, and may be stuck.`;
        member.health = { level: "warning", message };
      }
      if (!byName.has(pool.name)) byName.set(pool.name, []);
      byName.get(pool.name).push(member);
    }
  }
  return byName;
}

function take(report) {
  const now = Date.now() / 1000;
  const processes = processesIn(report, now);
  const byName = membersByName(processes, Boolean(report.totals));
  const totals = new Map(Object.entries(report.totals ?? {}));
  for (const [name, members] of byName) {
    if (!views.has(name)) views.set(name, new PoolView(name));
    views.get(name).update(members, totals.get(name), now);
  }
  for (const [name, view] of views) {
    if (!byName.has(name)) {
      view.remove();
      views.delete(name);
    }
  }
  const [{ host, pid } = {}] = processes;
  const source = processes.length === 1 ? `${host}, pid ${pid}` : `${processes.length} processes`;
  write(find("#process"), source);
  find("#scope").hidden = Boolean(report.totals);
  find("#no-pools").hidden = views.size > 0;

  const unwell = [...views.values()].filter((view) => view.level !== "ok");
  const worst = LEVELS.findLast((level) => unwell.some((view) => view.level === level)) ?? "ok";
  markTab(unwell.length ? `(${unwell.length}) anypool` : "anypool", worst);
}

/** So that a tab in the background still says how things are. */
function markTab(title, colour) {
  const fill = getComputedStyle(document.documentElement).getPropertyValue(`--${colour}`);
  const dot = `<circle r="6" cx="8" cy="8" fill="${fill}"/>`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${dot}</svg>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  if (find("link").href !== icon) find("link").href = icon;
  document.title = title;
}

function showOutage(problem) {
  const banner = find("#outage");
  banner.hidden = !problem;
  find("main").classList.toggle("stale", Boolean(problem));
  find("nav").classList.toggle("stale", Boolean(problem));
  if (!problem) return;
  const since = answeredAt ? ` These figures are from ${answeredAt.toLocaleTimeString()}.` : "";
  write(banner, `${problem}${since} Still trying.`);
  markTab("(offline) anypool", "quiet");
}

// The rest of the query stays, since a login may be in it.
const address = new URL(location.origin + location.pathname + location.search);
address.searchParams.set("format", "json");
find("#json").href = address;

let answeredAt = null;

/** Gives a report, or else a sentence on why there is none. */
async function ask() {
  try {
    const signal = AbortSignal.timeout(GIVE_UP_AFTER * 1000);
    const response = await fetch(address, { signal, redirect: "manual" });
    if (response.type === "opaqueredirect") return { problem: "The server wants a new login." };
    if (!response.ok) return { problem: `The server answers with status ${response.status}.` };
    const report = await response.json();
    return report.pools ? { report } : { problem: "Something else answers at this address." };
  } catch {
    return { problem: "The server does not answer." };
  }
}

async function poll() {
  const { report, problem } = await ask();
  setTimeout(poll, POLL_EVERY * 1000);
  showOutage(problem);
  if (report) {
    answeredAt = new Date();
    take(report);
  }
}

poll();
