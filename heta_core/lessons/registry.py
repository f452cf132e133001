"""Registry that maps each tutorial's name to its `Lesson`, in display order."""

from heta_core.lessons import certificate, heta, relations, threat, transfer

LESSONS = {
    module.LESSON.name: module.LESSON for module in (relations, heta, transfer, threat, certificate)
}
