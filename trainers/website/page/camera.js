// Live video from the device's camera.

/** @type {Record<string, string>} */
const CAUSES = {
  NotAllowedError: "The camera was refused. Allow it in the browser's settings for this site.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "Another app is using the camera.",
};

/** A playing video. A phone uses its rear camera. */
export async function openCamera() {
  if (!navigator.mediaDevices)
    throw new Error("Browsers allow it only over HTTPS or on localhost.");
  const video = document.createElement("video");
  video.muted = video.playsInline = true;
  try {
    const wanted = { video: { facingMode: "environment" } };
    video.srcObject = await navigator.mediaDevices.getUserMedia(wanted);
    await video.play();
  } catch (error) {
    closeCamera(video);
    throw new Error((error instanceof Error && CAUSES[error.name]) || "The camera did not start.");
  }
  return video;
}

/** @param {HTMLVideoElement} video */
export function isLive({ srcObject }) {
  return srcObject instanceof MediaStream && srcObject.active;
}

/** @param {HTMLVideoElement} video */
export function closeCamera({ srcObject }) {
  if (srcObject instanceof MediaStream) for (const track of srcObject.getTracks()) track.stop();
}
