import fc from 'fast-check';

const seed = 20261225;

const checker =
  (numRuns) =>
  (...given) => {
    const check = given.pop();
    return fc.assert(
      fc.asyncProperty(...given, async (...values) => void (await check(...values))),
      { seed, numRuns },
    );
  };

/** Checks a property on the same cases in every run. The last argument is the check, and the others make its arguments. */
export const forAll = checker(300);

/** The same with fewer cases, where each takes a file. */
export const forSome = checker(50);

/** The same cases in every run, for a test that checks them all at once. */
export const samples = (arbitrary, numRuns) => fc.sample(arbitrary, { seed, numRuns });

/** Text made of these pieces, which reaches a parser's corners far sooner than random characters do. */
export const madeOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 14, size: 'max' });

export const hash = fc
  .constantFrom(32, 40, 64)
  .chain((length) => fc.string({ unit: fc.constantFrom(...'0123456789abcdef'), minLength: length, maxLength: length }));

/** What `work` returns, or else what it throws. */
export function outcomeOf(work) {
  try {
    return { value: work() };
  } catch (error) {
    return { error };
  }
}
