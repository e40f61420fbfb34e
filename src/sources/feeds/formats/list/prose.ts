// Tells a sentence that begins with a value from a value with a remark, such as `evil.example C2 server for Emotet`.

const LONGEST_REMARK = 500;

/** A remark that is set apart by a dash, a bracket, a tab or the like does not go on from the value as a sentence does. */
const GOES_ON = /^["'`”’*]*,? (?=\p{L})/u;
const CLAUSE_END = /\s[-–—(|]|[:;\t]|\s(?:that|which|who|where)\s/;

const VERB =
  /^(?:\S+ ){0,4}(?:is|are|was|were|has|have|had|will|would|can|cannot|could|may|might|should|must|does|did)(?:n['’]t)?(?: |$)/;
const VERB_WITH_OBJECT = /^[a-z]+(?:ed|s) (?:the|an?|its|their|this|these|that) /;
const FULL_STOP = /^\p{Ll}\S* .*\p{L}[.!?](?: |$)/u;
const TITLE = /^(?:\S+ )?(?:advisory|alert|bulletin|newsletter)\b/i;

/** Whether the text `after` a value makes it the start of a sentence or a title. */
export function beginsSentence(value: string, after: string): boolean {
  const [gap] = GOES_ON.exec(after) ?? [];
  if (!gap) return false;
  const [clause = ''] = after.slice(gap.length, LONGEST_REMARK).split(CLAUSE_END, 1);
  // Prose gives the names of firms and products their capitals, and lists do not.
  const isName = /^[A-Z][^/:]*$/.test(value) && /^\p{Ll}+ \p{L}/u.test(clause) && !/^[A-Z\d.-]{12,}$/.test(value);
  return isName || [VERB, VERB_WITH_OBJECT, FULL_STOP, TITLE].some((sign) => sign.test(clause));
}

/** Whether the text after a value says that it must not be listed. */
export const warnsOff = (after: string): boolean =>
  /^\W*(?:legitimate|benign|false positive|not malicious)\b|\b(?:do not|don['’]t) block\b/i.test(after.slice(0, LONGEST_REMARK));
