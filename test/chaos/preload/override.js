import { isMainThread } from 'node:worker_threads';

/** Replaces a method of a class in dist/. `replacement` gets the original, bound, and then the arguments. */
export async function override(file, className, method, replacement) {
  if (!isMainThread) return;
  const prototype = (await import(`../../../dist/${file}`))[className]?.prototype;
  const original = prototype?.[method];
  if (!original) throw new Error(`dist/${file} has no ${className}.${method} any more, so the fault campaign must follow`);
  prototype[method] = function (...args) {
    return replacement(original.bind(this), ...args);
  };
}
