// Members write some of what is shown, so text enters the document only through textContent.

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
const MAX_SHARES = 6;
// Indexed by a row's level.
const LEVELS = [['blocked', '✕'], ['degraded', '▲'], ['working', '↻'], ['healthy', '✓']];

const query = {search: '', show: '', cluster: '', clusters: 0, sets: 0};
const opened = new Set();
const $ = id => document.getElementById(id);
const number = n => n.toLocaleString('en');
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
const sum = (list, value) => list.reduce((total, item) => total + value(item), 0);
let view, lastLive, timer, latest = 0;

// el makes an element that holds either one text or other elements. Children that are falsy are left out.
function el(name, content = [], attributes = {}) {
  const [tag, ...classes] = name.split('.');
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (Array.isArray(content)) node.append(...content.filter(Boolean));
  else node.textContent = content;
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

// patch gives parent these children, reusing its nodes, so that focus, selection and scroll survive.
function patch(parent, children) {
  const key = (node, i) => `${node.tagName} ${node.dataset.key ?? i}`;
  const old = new Map([...parent.children].map((node, i) => [key(node, i), node]));
  const nodes = children.filter(Boolean).map((fresh, i) => {
    const node = old.get(key(fresh, i));
    old.delete(key(fresh, i));
    return node ? update(node, fresh) : fresh;
  });
  old.forEach(node => node.remove());
  nodes.forEach((node, i) => parent.children[i] === node || parent.insertBefore(node, parent.children[i] ?? null));
}

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return node;
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const {name, value} of fresh.attributes) {
    // The content policy refuses a style attribute.
    if (name === 'style') node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  if (!fresh.children.length) {
    node.textContent = fresh.textContent;
    return node;
  }
  if (!node.children.length) node.textContent = '';
  patch(node, [...fresh.children]);
  return node;
}

function grow(node, weight) {
  node.style.flexGrow = weight;
  return node;
}

const bar = (name, parts) => el(`span.${name}`, Object.entries(parts).map(([kind, n]) => n > 0 && grow(el(`i.${kind}`), n)));
const badge = (level, text) => el(`span.badge.${LEVELS[level][0]}`, `${LEVELS[level][1]} ${text}`);
const words = reason => reason.replace(/([a-z])([A-Z])/g, (_, a, b) => `${a} ${b.toLowerCase()}`);

function summary(s) {
  const [blocked, degraded, working, healthy] = s.setsByLevel;
  const tile = (title, value, total, note) => el('div.card', [
    el('div.muted', title),
    el('div', [el('b.figure', number(value)), el('span.muted', ` of ${number(total)}`)]),
    el('div.muted', note),
  ]);
  return [
    tile('Clusters ready', s.readyClusters, s.clusters, `${number(s.clusters - s.readyClusters)} not ready`),
    tile('Sets ready', healthy, sum(s.setsByLevel, n => n), `${number(blocked)} blocked · ${number(degraded)} degraded · ${number(working)} in progress`),
    tile('Replicas available', s.available, s.desired, `${number(s.unplaced)} unplaced · ${number(s.unknown)} unknown`),
    tile('GPUs free', s.freeGPUs, s.gpus, 'in ready clusters'),
  ];
}

function cluster(c) {
  const gpus = c.gpus ? `${number(c.freeGPUs)} of ${count(c.gpus, 'GPU')} free` : 'No GPUs';
  return el('button.card.cluster', [
    el('span.line', [
      el('b', c.name),
      c.draining ? badge(2, 'Draining') : c.cordoned && el('span.badge.degraded', '⊘ Cordoned'),
      badge(c.ready ? 3 : 0, words(c.reason)),
    ]),
    bar('meter', {used: c.gpus - c.freeGPUs, free: c.freeGPUs}),
    el('span.muted', `${gpus} · ${count(c.nodes, 'node')} · ${c.ready ? count(c.replicas, 'replica') : 'as last reported'}`),
    c.message && el('span.message', c.message),
  ], {'data-key': c.name, 'data-cluster': c.name, 'aria-pressed': query.cluster === c.name, title: 'Show only the sets in this cluster'});
}

const size = c => Math.max(c.desiredReplicas, c.replicas);

// split draws a block for each of the largest shares, one for all the others, and one for what is unplaced.
function split(set) {
  let shares = (set.clusters ?? []).filter(size);
  if (shares.length > MAX_SHARES) {
    shares.sort((a, b) => size(b) - size(a));
    const rest = shares.splice(MAX_SHARES - 1);
    const merged = {name: `${rest.length} more`};
    for (const field of ['desiredReplicas', 'replicas', 'availableReplicas', 'updatedReplicas']) merged[field] = sum(rest, c => c[field]);
    shares.push(merged);
  }
  if (set.unplaced) shares.push({name: 'unplaced', desiredReplicas: set.unplaced, replicas: 0, availableReplicas: 0, updatedReplicas: 0});
  return el('div.split', shares.map(c => grow(el('div.share', [
    bar('bar', {new: c.updatedReplicas, old: c.replicas - c.updatedReplicas, missing: c.desiredReplicas - c.replicas}),
    bar('strip', {served: c.availableReplicas, free: size(c) - c.availableReplicas}),
    el('span.label', `${c.name} ${c.availableReplicas}/${c.desiredReplicas}`),
  ], {title: `${c.name}: ${c.desiredReplicas} desired, ${c.replicas} running, ${c.availableReplicas} available, ${c.updatedReplicas} updated`}), size(c))));
}

function progress(set) {
  const steps = [];
  const step = (title, done, total, text) => steps.push(el('div.progress', [
    el('b', title), bar('meter', {new: done, free: total - done}), el('span', text),
  ]));
  if (set.currentRevision && set.currentRevision !== set.updateRevision) {
    const {passed = [], open, soakingSince} = set.stages ?? {};
    const notes = [`${set.updated} of ${set.desired} updated`, `${set.currentRevision} → ${set.updateRevision}`, ...passed.map(name => `✓ ${name}`)];
    if (open) notes.push(`stage ${open}${soakingSince ? `, soaking since ${new Date(soakingSince).toLocaleTimeString()}` : ''}`);
    step('Rollout', set.updated, set.desired, notes.join(' · '));
  }
  const shares = set.clusters ?? [];
  const leaving = sum(shares, c => Math.max(c.replicas - c.desiredReplicas, 0));
  if (leaving && (set.reason === 'Moving' || shares.some(c => c.replicas && !c.desiredReplicas))) {
    const settled = sum(shares, c => Math.min(c.availableReplicas, c.desiredReplicas));
    step('Move', settled, set.desired, `${settled} of ${set.desired} available where they belong · ${leaving} yet to leave`);
  }
  return steps;
}

function details(set) {
  const row = (cell, values) => el('tr', values.map(value => el(cell, String(value))));
  return el('div.details', [
    el('p.muted', `Policy ${set.policy} · latest revision ${set.updateRevision || 'not known yet'}`),
    el('table', [
      row('th', ['Cluster', 'Desired', 'Running', 'Available', 'Updated', 'Why']),
      ...(set.clusters ?? []).map(c => row('td', [c.name, c.desiredReplicas, c.replicas, c.availableReplicas, c.updatedReplicas, c.message ?? ''])),
    ]),
  ], {'data-key': 'details'});
}

function setRow(set) {
  const open = opened.has(set.name);
  const counts = [`${set.available} of ${set.desired} available`, set.unplaced && `${set.unplaced} unplaced`, set.unknown && `${set.unknown} unknown`];
  // The message of a set that is simply ready repeats its counts.
  const news = set.message && set.message !== counts[0];
  return el(`article.set.${LEVELS[set.level][0]}`, [
    el('div', [
      el('button.name', `${open ? '▾' : '▸'} ${set.name}`, {'data-set': set.name, 'aria-expanded': open}),
      el('div.line', [badge(set.level, words(set.reason)), el('span.muted', counts.filter(Boolean).join(' · '))]),
    ]),
    el('div.state', [split(set), ...progress(set), news && el('div.message', set.message)]),
    open && details(set),
  ], {'data-key': set.name});
}

function pager(list, noun) {
  const {page, pages, total} = view[list];
  const turn = (text, to) => pages > 1 && el('button', text, {'data-list': list, 'data-page': to, 'aria-disabled': to < 0 || to >= pages});
  return [
    list === 'sets' && query.cluster && el('button', `In ${query.cluster} ✕`, {'data-cluster': query.cluster, title: 'Show the sets of all clusters'}),
    el('span.muted', count(total, noun) + (pages > 1 ? ` · page ${page + 1} of ${pages}` : '')),
    turn('Previous', page - 1),
    turn('Next', page + 1),
  ];
}

function render() {
  const focused = document.activeElement;
  const filtered = query.search || query.show || query.cluster;
  const rows = (list, draw, none) => view[list].rows.length ? view[list].rows.map(draw) : [el('p.empty', filtered ? `No ${list} match.` : none)];
  setText('hub', `${view.hub} · ${view.namespace ? `namespace ${view.namespace}` : 'all namespaces'}`);
  patch($('summary'), summary(view.summary));
  patch($('clusters'), rows('clusters', cluster, 'No clusters. Add one with fedset join.'));
  patch($('sets'), rows('sets', setRow, 'No sets have the label fedset.io/policy.'));
  patch($('clusters-pager'), pager('clusters', 'cluster'));
  patch($('sets-pager'), pager('sets', 'set'));
  // A row that moves loses focus.
  if (focused !== document.activeElement) focused?.focus({preventScroll: true});
}

function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function showStale(why) {
  if (!why) lastLive = new Date();
  document.body.classList.toggle('stale', Boolean(why));
  $('stale').hidden = !why;
  $('live').className = `badge ${why ? 'blocked' : 'healthy'}`;
  setText('live', why ? '✕ Not live' : '● Live');
  setText('stale', why && (lastLive ? `Last live at ${lastLive.toLocaleTimeString()}. ${why}` : why));
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  const answer = await fetch(`view?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(TIMEOUT_MS)})
    .then(response => response.ok ? response.json() : null)
    .catch(() => null);
  if (mine !== latest) return;
  timer = setTimeout(refresh, POLL_MS);
  if (!answer) return showStale('The connection to fedset dashboard is lost. Start it again, and this page carries on.');
  view = answer;
  render();
  showStale(view.stale);
}

function ask(change) {
  Object.assign(query, change);
  refresh();
}

for (const id of ['search', 'show']) $(id).addEventListener('input', () => ask({[id]: $(id).value, clusters: 0, sets: 0}));
document.addEventListener('visibilitychange', refresh);
document.addEventListener('click', event => {
  const button = event.target.closest('button');
  if (!button || button.getAttribute('aria-disabled') === 'true') return;
  const {set, cluster, list, page} = button.dataset;
  if (list) ask({[list]: page});
  if (cluster) ask({cluster: query.cluster === cluster ? '' : cluster, sets: 0});
  if (set) {
    if (!opened.delete(set)) opened.add(set);
    render();
  }
});
refresh();
