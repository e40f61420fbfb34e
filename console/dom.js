// The only way in which data reaches the page: as defanged text nodes.
import { defang } from './defang.js';

const MAX_TEXT = 4000;

function nodesOf(children) {
  return [children].flat(Infinity).flatMap((child) => {
    if (child instanceof Node) return child;
    if (child == null || child === false || child === '') return [];
    const text = String(child);
    return new Text(defang(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text));
  });
}

/** `h('p.note', 'text')`, or with attributes `h('th', { scope: 'row' }, 'text')`. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(' ');
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodesOf(children));
  return element;
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key}`;

function update(old, fresh) {
  if (old instanceof Text) return void (old.data !== fresh.data && (old.data = fresh.data));
  for (const name of old.getAttributeNames()) if (name !== 'open' && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, [...fresh.childNodes]);
}

/** Changes only what differs, so that a refresh keeps the focus, the selection and what is unfolded. `data-key` identifies a row. */
export function show(parent, ...children) {
  const unclaimed = [...parent.childNodes];
  const wanted = nodesOf(children).map((fresh) => {
    const index = unclaimed.findIndex((old) => keyOf(old) === keyOf(fresh));
    if (index < 0) return fresh;
    const [old] = unclaimed.splice(index, 1);
    update(old, fresh);
    return old;
  });
  for (const old of unclaimed) old.remove();
  wanted.forEach(
    (node, index) => parent.childNodes[index] !== node && parent.insertBefore(node, parent.childNodes[index] ?? null),
  );
}
