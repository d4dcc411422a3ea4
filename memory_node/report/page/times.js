// Writing and reading times.

// A simulator's clock starts near zero, and is shown in seconds.
const isDate = (stamp) => stamp >= 1e8;

function timeText(stamp) {
  if (!isDate(stamp)) return `${+stamp.toFixed(2)} s`;
  const local = stamp * 1000 - new Date(stamp * 1000).getTimezoneOffset() * 60_000;
  return new Date(local).toISOString().slice(0, 19).replace('T', ' ');
}

/** The end is given without its date, if that is the same. */
function spanText(first, last) {
  const [from, to] = [timeText(first), timeText(last)];
  return `${from} to ${isDate(first) && from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}`;
}

function duration(seconds) {
  const units = [[172_800, 86_400, 'days'], [7200, 3600, 'h'], [120, 60, 'min'], [0, 1, 's']];
  const length = Math.abs(seconds);
  const [, unit, name] = units.find(([least]) => length >= least);
  return `${+(length / unit).toFixed(length < 10 ? 1 : 0)} ${name}`;
}

const SECONDS_IN = { s: 1, m: 60, min: 60, h: 3600, d: 86_400 };
const TIME_FORMS = 'Give 2026-05-01 14:30, 14:30, or a time ago such as 15m.';
const DATE_AND_TIME = /^(?:(\d{4})-(\d\d?)-(\d\d?)(?:[ t]|$))?(?:(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(z|[-+]\d\d(?::?\d\d)?)?)?$/;

/**
 * Read a time as memctl does: seconds, an ISO time, or a time before `now`. A time of day alone is
 * on the day of `latest`. As an `end`, '2026-05-01' lasts until that day is over.
 * Returns {time} or {problem}.
 */
function parseTime(typed, { end, now, latest }) {
  const text = typed.toLowerCase();
  const refused = (why) => ({ problem: `“${clipped(typed, 40)}” ${why}` });
  const within = (time) => (Math.abs(time) < 1e11 ? { time } : refused('is too far from now.'));
  // '12.5 s' is how a simulator's time is shown, so there it is no time ago.
  const seconds = (isDate(latest) ? /^(-?\d+(?:\.\d+)?)$/ : /^(-?\d+(?:\.\d+)?)(?: s)?$/).exec(text);
  if (seconds) {
    return isDate(latest) && !isDate(+seconds[1]) ? refused(`is not a time. ${TIME_FORMS}`) : within(+seconds[1]);
  }
  const ago = /^(\d+(?:\.\d+)?) ?(s|min|m|h|d)(?: ago)?$/.exec(text);
  if (ago) return within(now - ago[1] * SECONDS_IN[ago[2]]);
  const parts = DATE_AND_TIME.exec(text);
  if (!isDate(latest) && !parts?.[1]) {
    return refused('is not a time on this simulated clock. Give seconds, or a time ago such as 15m.');
  }
  if (!parts) return refused(`is not a time. ${TIME_FORMS}`);
  const [year, month, day] = (parts[1] ? parts.slice(1, 4) : timeText(latest).slice(0, 10).split('-')).map(Number);
  const [hour = end ? '23' : '0', minute = end ? '59' : '0', second = end ? '59' : '0', zone] = parts.slice(4);
  const days = new Date(Date.UTC(year, month, 0)).getUTCDate();
  if (year < 1970 || month < 1 || month > 12) return refused(`is not a date. ${TIME_FORMS}`);
  if (day < 1 || day > days) return refused(`is not a date: that month has ${days} days.`);
  if (hour > 23 || minute > 59 || second >= 60) return refused('is not a time of day.');
  const fields = [year, month - 1, day, +hour, +minute];
  const [, sign, hours = 0, minutes = 0] = /^([-+])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  const start = zone ? Date.UTC(...fields) / 1000 - (sign === '-' ? -60 : 60) * (hours * 60 + +minutes) : new Date(...fields) / 1000;
  return within(start + +second + (end && !second.includes('.') ? 0.999 : 0));
}

/** A time in the address is absolute, so that it means the same later and in another time zone. */
const timeInAddress = (time) => (isDate(time) ? new Date(Math.round(time * 1000)).toISOString() : `${+time.toFixed(3)}`);

function timeFromAddress(text, otherwise) {
  const time = /^\d{4}-/.test(text) ? Date.parse(text) / 1000 : parseFloat(text);
  return Math.abs(time) < 1e11 ? time : otherwise;
}
